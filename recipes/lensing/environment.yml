# The programs that the lensing campaign runs. spflow builds them on its first run.
name: spflow-lensing
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - astromatic-source-extractor=2.28.2
  - astromatic-psfex=3.24.2
  - galsim=2.8.4
  - ngmix=2.4.0
  - fitsio=1.3.0
  - numba=0.68.0
  - numpy=2.4.6
  - scipy=1.17.1
  - astropy-base=8.0.1
