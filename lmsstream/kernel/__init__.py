"""Arrays to arrays: moments, whitening, elimination, the booster and the QR factor."""
