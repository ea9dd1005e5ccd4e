import { formatDuration, formatHours, formatSize } from '../common/quantities.ts';
import { indented, labelled } from '../common/wording.ts';
import { counted, someOf } from '../common/words.ts';
import type { Ending } from '../schedule/types.ts';
import type { Forecast, TaskForecast } from './forecast.ts';

const OBSTACLES: Partial<Record<Ending, string>> = {
  no_room: 'the disk budget has no room for the next task',
  unplaceable: 'no node can hold the next task',
  barren: 'a whole allocation would finish nothing',
  expired: 'the time limit comes first',
};

export function forecastText(forecast: Forecast): string[] {
  const { instances, repeats, allocations, jobs, peak_disk_bytes: disk, ending } = forecast;
  const isUntimed = instances > 0 && Object.values(forecast.tasks).every(({ time_from }) => time_from === 'unknown');
  const figures = {
    Instances: `${instances.toLocaleString('en-US')}${repeats > 0 ? `, ${repeats.toLocaleString('en-US')} of them repeats` : ''}`,
    'Core-hours': `${formatHours(forecast.core_hours)}${allocations > 0 ? `, of ${formatHours(forecast.allocated_core_hours)} allocated` : ''}`,
    'Wall time': formatDuration(
      forecast.wall_seconds < 3600 ? forecast.wall_seconds : Math.round(forecast.wall_seconds / 60) * 60,
    ),
    Allocations: allocations > 0 ? allocations.toLocaleString('en-US') : undefined,
    'Batch jobs': jobs > 0 ? jobs.toLocaleString('en-US') : undefined,
    'Peak disk': disk > 0 ? `${formatSize(disk)} of temporary products` : undefined,
  };
  return [
    ending === 'done'
      ? 'Forecast, if nothing fails:'
      : `Forecast, up to where the run would stop (${OBSTACLES[ending] ?? ending}):`,
    ...indented([
      ...labelled(isUntimed ? { ...figures, 'Core-hours': 'unknown', 'Wall time': 'unknown' } : figures),
      ...caveatsOf(forecast),
    ]),
  ];
}

function caveatsOf(forecast: Forecast): string[] {
  const about = (names: readonly string[], sentence: (listed: string) => string): string[] =>
    names.length > 0 ? [sentence(someOf(names))] : [];
  const timed = (source: TaskForecast['time_from']): string[] =>
    Object.keys(forecast.tasks).filter((name) => forecast.tasks[name]?.time_from === source);
  return [
    ...about(timed('measured'), (tasks) => `Times are measured for ${tasks}.`),
    ...about(timed('timeout'), (tasks) => `Times are the timeouts, so upper bounds, for ${tasks}.`),
    ...about(
      timed('unknown'),
      (tasks) => `No time is counted for ${tasks}, with neither a measured time nor a timeout.`,
    ),
    ...forecast.guessed_units.map(({ kind, units, from_lists: lists }) =>
      lists > 0
        ? `About ${counted(units, `more ${kind} unit`)} are expected, going by the ${counted(lists, 'list')} so far.`
        : `No ${kind} units are listed yet, so each list is counted as one unit. Run the first lists for a true figure.`,
    ),
    ...about(forecast.declared_products, (products) => `Sizes are as declared, and not measured, for ${products}.`),
    ...about(
      forecast.unsized_products,
      (products) => `No disk is counted for ${products}, with no "size" and none measured.`,
    ),
    ...about(
      forecast.unsized_backends,
      (backends) => `With no "cpus" on ${backends}, a node is taken to hold just the largest task.`,
    ),
    ...(forecast.allocations + forecast.jobs > 0
      ? ['Waits in the Slurm queue cannot be known, and are not counted.']
      : []),
  ];
}
