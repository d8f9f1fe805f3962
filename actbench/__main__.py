from actbench.cli.main import main

main()
