import os

# These pin OpenBLAS to slow kernels, which would flatter us beside the NumPy peers. It reads them
# as it loads, so they go before NumPy is imported. Every child process inherits the change.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

if __name__ == "__main__":
    from benchmarks.cli import main

    main()
