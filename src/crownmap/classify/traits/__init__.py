"""What a crown shows without spectra: conifer or broadleaf, living or dead."""
