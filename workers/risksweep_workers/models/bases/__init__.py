"""Fixed bases: polynomials, waves, wavelets and splines."""
