# The programs of variants.yaml. spflow's tests use Debian's builds, so this environment has never been built by them.
channels: [conda-forge, bioconda]
dependencies: [bwa=0.7.18, samtools=1.21, bcftools=1.21]
