"""Models that predict one constant from the training rows near x."""
