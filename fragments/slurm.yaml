# Runs the tasks in a Slurm allocation. An empty account or partition leaves the choice to Slurm.
variables:
  ACCOUNT:
    value: ${{ env.SLURM_ACCOUNT | default(env.SBATCH_ACCOUNT | default('')) }}
    type: string
    tracked: false
  PARTITION: { value: "", type: string, tracked: false }
  NODES: { value: 1, type: integer, tracked: false }
  # "auto" takes a quarter of the partition's usual node, or 32 CPUs if that is more, and the memory that goes with them.
  NODE_CPUS: { description: CPUs to take on each node, value: auto, tracked: false }
  NODE_MEMORY: { description: Memory to take on each node, value: auto, tracked: false }
  ALLOCATE_WITH: { description: salloc or sbatch, value: "", type: string, tracked: false }
  TIME: { description: Length of one allocation, value: "24:00:00", type: string, tracked: false }
  FIT_REQUESTS:
    { description: Give each stage only what it was seen to use, value: true, type: boolean, tracked: false }

  # No stage's timeout exceeds half an allocation, so a short TIME needs no other change. But an ngmix chunk takes
  # about 100 minutes, so from three hours up the cap is at least 150.
  MAX_MINUTES: { value: "${{ 150 if 180 <= TIME_MINUTES < 300 else TIME_MINUTES / 2 or 720 }}", tracked: false }
  TIME_MINUTES: { value: "${{ TIME | minutes }}", tracked: false }

backends:
  cluster:
    type: slurm
    default: true
    account: ${{ ACCOUNT }}
    partition: ${{ PARTITION }}
    allocate_with: ${{ ALLOCATE_WITH }}
    nodes: ${{ NODES }}
    cpus: ${{ NODE_CPUS or 'auto' }}
    memory: ${{ NODE_MEMORY or 'auto' }}
    time: ${{ TIME }}
