# ShapePipe on Nibi (Digital Research Alliance of Canada): whole nodes, Apptainer, and no partition, as the site asks.
# Give the account as --set ACCOUNT=def-GROUP_cpu, or in SLURM_ACCOUNT or SBATCH_ACCOUNT.
include: [slurm.yaml]

variables:
  CONTAINER: { description: ShapePipe's image as a local .sif file, value: shapepipe.sif }
  APPTAINER_MODULE: { value: apptainer/1.4.5, tracked: false }
  NODE_CPUS: { value: 192 }
  NODE_MEMORY: { value: 766000M }

artifacts:
  SOURCE: { freeze: true }

operators:
  container:
    type: apptainer
    image: ${{ CONTAINER }}
    binds: [/project, /scratch, /local] # later configs work in /local/scratch
    home: ${{ env.HOME }} # for ~/.ssl/cadcproxy.pem
    clean_env: true

workflow:
  operator: container
  setup:
    - if type module &>/dev/null; then module load ${{ APPTAINER_MODULE }}; fi
  env:
    PYTHONPATH: ${{ artifacts.SOURCE.path }}
