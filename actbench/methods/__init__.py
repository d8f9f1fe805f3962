"""The built-in methods, a file for each family.

    base.py             `Method`, what it is given, and the registry
    controls.py         majority, length
    csp.py              csp, hof
    handcrafted.py      hog-bow, hog-fv and so on for each descriptor; idt-hybrid, idt-mvsv
    frozen.py           probe, knn, zero-shot
    trained.py          the base class of all below
    finetune.py         finetune
    streams.py          spatial, temporal, tsn, mos, seamless, kvmf-rgb, kvmf-flow
    two_stream.py       two-stream-2014, two-stream-fusion
    spatiotemporal.py   c3d, slow-fusion, fstcn
    composite_lstm.py   composite-lstm

Every file is imported to find them, so none imports torch, numba or scikit-learn at its top.
"""
