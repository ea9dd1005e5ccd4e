# Runs the tasks in a Slurm allocation. An empty account or partition leaves the choice to Slurm.
variables:
  ACCOUNT:
    value: ${{ env.SLURM_ACCOUNT | default(env.SBATCH_ACCOUNT | default('')) }}
    type: string
    tracked: false
  PARTITION: { value: "", type: string, tracked: false }
  NODES: { value: 1, type: integer, tracked: false }
  # Left empty, each is what the largest task asks for, so a node may run only one task at a time.
  NODE_CPUS: { description: CPUs to take on each node, value: "", tracked: false }
  NODE_MEMORY: { description: Memory to take on each node, value: "", tracked: false }
  TIME: { description: Length of one allocation, value: "24:00:00", type: string, tracked: false }

  # No stage's timeout exceeds half an allocation, so a short TIME needs no other change.
  MAX_MINUTES: { value: "${{ TIME_MINUTES / 2 or 720 }}", tracked: false }
  TIME_MINUTES: { value: "${{ TIME | minutes }}", tracked: false }

backends:
  cluster:
    type: slurm
    default: true
    account: ${{ ACCOUNT }}
    partition: ${{ PARTITION }}
    nodes: ${{ NODES }}
    cpus: ${{ NODE_CPUS or none }}
    memory: ${{ NODE_MEMORY or none }}
    time: ${{ TIME }}
