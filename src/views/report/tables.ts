/** The report's tables, in the order printed, and their columns in JSON and CSV. */
export const COLUMNS = {
  tasks: [
    'task',
    'kind',
    'total',
    'done',
    'warned',
    'failed',
    'blocked',
    'running',
    'pending',
    'reclaimed',
    'core_seconds',
    'waived',
  ],
  failures: ['instance', 'task', 'kind', 'unit', 'cause', 'message', 'exit_code', 'attempt', 'host', 'log'],
  waivers: ['instance', 'task', 'kind', 'unit', 'at', 'reason', 'shortfall'],
  blocked: ['task', 'kind', 'unit', 'blocked_kind', 'blocked_units'],
  reasons: ['task', 'reason', 'failed', 'warned', 'lines', 'parts', 'units'],
  losses: ['task', 'floor', 'instances', 'short', 'expected', 'lost', 'loss_rate'],
  parts: ['task', 'floor', 'part', 'instances', 'lost', 'loss_rate', 'units'],
  shortfalls: ['instance', 'task', 'kind', 'unit', 'state', 'floor', 'found', 'min', 'missing'],
  checks: ['instance', 'task', 'kind', 'unit', 'state', 'check', 'expression', 'values'],
  units: ['kind', 'unit', 'state', 'total', 'done', 'reclaimed', 'task', 'detail'],
  requests: [
    'task',
    'instances',
    'sampled',
    'cpus_asked',
    'cpus_used',
    'cpus_suggested',
    'memory_asked',
    'memory_used',
    'memory_suggested',
    'seconds_asked',
    'seconds_used',
    'seconds_suggested',
  ],
} as const;

export type TableName = keyof typeof COLUMNS;

export const TABLE_NAMES = Object.keys(COLUMNS) as TableName[];
