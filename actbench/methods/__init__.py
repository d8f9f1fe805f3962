"""The built-in methods, a file for each family. Every file is imported to find them.

    base.py             `Method`, what it is given, and the registry
    controls.py         majority, length
    csp.py              csp, hof
    handcrafted.py      hog-bow, hog-fv and so on for each descriptor; idt-hybrid, idt-mvsv
    frozen.py           probe, knn
    zero_shot.py        zero-shot
    trained.py          the base class of all below
    finetune.py         finetune
    streams.py          spatial, temporal, tsn
    mos.py              mos, seamless
    two_stream.py       two-stream-2014, two-stream-fusion
    kvmf.py             kvmf-rgb, kvmf-flow
    conv3d.py           c3d, slow-fusion
    fstcn.py            fstcn
    composite_lstm.py   composite-lstm

So none of them imports torch, numba or scikit-learn at its top.
"""
