"""The SVM solver, its kernels and its searches."""
