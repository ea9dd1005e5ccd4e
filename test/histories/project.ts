// A random campaign as plain data, and the files that a user would write for it. Each product is a set of lines: what
// its task read of the user's sources, and every line of the products that it read. So anything stale shows downstream.
import { stringify } from 'yaml';
import { withValues } from './values.ts';

export const ITEMS = ['a', 'b', 'c'];
export const PARTS = ['p', 'q', 'r'];
export const BANDS = ['x', 'y'];

/** The version of a script that fails once it has written its products. */
export const BROKEN = 4;

const COLOURS = { item: 'unit.colour', cell: 'unit.item.colour', pair: 'unit.first.colour' };

/** The run's `$STOP_AT`th call of `gate` says so, and waits for a line on a fifo. */
const GATE = `gate() {
  local call=1
  set -C; until { echo > "$CALLS/$call"; } 2> /dev/null; do call=$((call + 1)); ((call < 999)); done; set +C
  if ((call == STOP_AT)); then read -r < "$GATE/fifo"; fi
}`;

/** A noisy task's line differs at each run. Whoever reads it, and stands on work that read another, says so. */
const MERGE = `
$1 == "noise" && NR > FNR { read[$2] = $3; $1 = "saw" }
$1 == "saw" { saw[$2 " " $3] = $2 }
!known[$0]++
END { for (pair in saw) if (saw[pair] in read && pair != saw[pair] " " read[saw[pair]]) print "two versions of", saw[pair] }`;

export function randomProject(dice) {
  const hasParts = dice.chance(45);
  const hasTables = dice.chance(40);
  const kinds = [
    '',
    'item',
    'item',
    ...(hasParts ? ['part', 'part'] : []),
    ...(hasTables ? ['cell', 'cell', 'pair', 'band'] : []),
  ];
  // A cell is an item in a band, and a pair names two items. A band meets nothing but its cells.
  const meet = (...both) => !both.includes('band') || both.every((kind) => ['', 'band', 'cell'].includes(kind));
  const tasks = [];
  const add = (kind, reads, more) => {
    const life = dice.pick(['temporary', 'temporary', 'temporary', 'plain', 'plain', 'final', 'final', 'persistent']);
    const sources = [
      'program',
      'input',
      'variable',
      'env',
      ...(kind in COLOURS ? ['column'] : []),
      ...(kind === 'item' ? ['own input'] : []),
    ];
    const task = { name: `t${tasks.length}`, kind, reads, life, isFolder: dice.chance(35), script: 1, ...more };
    task.uses = sources.filter(() => dice.chance(30));
    task.isNoisy = ['temporary', 'plain'].includes(task.life) && !task.isSplit && dice.chance(40);
    // A second product, which readers read too.
    task.beside = task.life !== 'persistent' && !task.isSplit && dice.chance(25) && dice.pick(['temporary', 'plain']);
    tasks.push(task);
    return task;
  };
  for (const count = 2 + dice.below(3); tasks.length < count; ) {
    const kind = dice.pick(kinds);
    const reads = tasks.filter((other) => !other.isSplit && meet(kind, other.kind) && dice.chance(70));
    if (kind === 'part' || !dice.chance(15)) add(kind, reads);
    else
      add(kind, [add(kind, reads, { isSplit: true, life: dice.pick(['temporary', 'plain']) }), ...reads.slice(0, 1)]);
  }
  const last = tasks.at(-1);
  Object.assign(last, { life: dice.pick(['final', 'final', 'plain']), isNoisy: false });
  return {
    tasks,
    parts: hasParts && { shared: dice.chance(60), isListedByTask: dice.chance(60) },
    items: ITEMS.slice(0, 1 + dice.below(2)),
    tables: hasTables && { bands: BANDS.slice(0, 1 + dice.below(2)), isSwapped: false },
    partsOf: { a: ['p'], b: ['p', 'q'], c: ['q'] },
    /** The version of each source that has been edited. */
    versions: {},
    size: 3,
    chunks: 2,
  };
}

/** The tasks whose products a run that exits 0 vouches for. */
export function targetsOf({ tasks }) {
  const isRead = (task) => tasks.some(({ reads }) => reads.includes(task));
  return tasks.filter((task) => task.life === 'final' || (!isRead(task) && task.life !== 'persistent'));
}

export const versionOf = (project, source) => project.versions[source] ?? 1;

export const environmentOf = (project) => ({ FLAVOUR: `flavour${versionOf(project, 'env')}` });

export function sourcesOf(project) {
  const file = (path, before = '') => [path, `${before}${path} version ${versionOf(project, path)}\n`];
  const rows = project.items.map((id) => `${id},colour${versionOf(project, `colour of ${id}`)}\n`);
  const using = (source) => project.tasks.filter(({ uses }) => uses.includes(source));
  return Object.fromEntries([
    ...['first', 'second'].map((name) => [`${name}.yaml`, stringify(recipeOf(project, name), { lineWidth: 0 })]),
    ['items.csv', `id,colour\n${rows.join('')}`],
    ...(project.tables ? [['pairs.csv', pairsOf(project)]] : []),
    file('data/common.txt'),
    ...(using('own input').length > 0 ? ITEMS.map((id) => file(`data/${id}.txt`)) : []),
    ...using('program').map(({ name }) => file(`bin/${name}.sh`, 'echo ')),
    ...(project.parts ? ITEMS.map((id) => [`parts/${id}.txt`, `${project.partsOf[id].join('\n')}\n`]) : []),
  ]);
}

/** The first item is paired with each item, itself included. */
function pairsOf({ items, tables }) {
  const rows = items.map((id) => `with-${id},${tables.isSwapped ? [id, items[0]] : [items[0], id]}\n`);
  return `id,first,second\n${rows.join('')}`;
}

/** Where a task's product on some unit would be, whether or not that unit is listed. */
export function somePathOf(project, task, dice) {
  const [item, part] = [`item/${dice.pick(ITEMS)}/`, `part/${dice.pick(PARTS)}/`];
  const dir = {
    '': '',
    item,
    part: project.parts.shared ? part : item + part,
    band: 'band/x/',
    cell: `cell/${item[5]}+x/`,
    pair: `pair/with-${item[5]}/`,
  }[task.kind];
  return `${dir}${task.name}${task.isSplit ? '-1' : ''}.out`;
}

export function taskOfPath({ tasks }, path) {
  const [, name] = /(?:^|\/)(t\d+)(?:-\w+)?\.out$/.exec(path) ?? [];
  return tasks.find((task) => task.name === name);
}

function recipeOf(project, name) {
  const { parts, tables } = project;
  const list = parts.isListedByTask
    ? { listed_by: 'find', file: `\${{ parent.dir }}/parts-${name}.txt` }
    : { file: 'parts/${{ parent.id }}.txt' };
  const find = {
    for_each: 'item',
    inputs: ['parts/${{ unit.id }}.txt'],
    script: ['gate', `cp \${{ workspace.dir }}/parts/\${{ unit.id }}.txt parts-${name}.txt`],
  };
  return {
    variables: {
      SETTING: `setting${versionOf(project, 'variable')}`,
      SIZE: project.size,
      CHUNKS: { value: project.chunks, tracked: false },
    },
    campaign: {
      units: {
        item: { file: 'items.csv' },
        ...(parts && { part: { of: 'item', shared: parts.shared, ...list } }),
        ...(tables && {
          band: { values: tables.bands },
          cell: { cross: ['item', 'band'] },
          pair: { file: 'pairs.csv', refs: { first: 'item', second: 'item' } },
        }),
      },
    },
    workflow: {
      name,
      setup: [GATE],
      env: { MERGE },
      tasks: {
        ...(parts.isListedByTask && { find }),
        ...Object.fromEntries(
          project.tasks.map((task) => [task.name, withValues(project, task, taskOf(project, task, name))]),
        ),
      },
    },
  };
}

function taskOf(project, task, campaign) {
  const { name, kind, reads, life, uses, isSplit } = task;
  const label = `${name}[${kind && '${{ unit.id }}'}]${kind === 'part' && !project.parts.shared ? '${{ units.item[0].id }}' : ''}`;
  const commands = {
    program: `bash \${{ workspace.dir }}/bin/${name}.sh`,
    input: 'cat ${{ workspace.dir }}/data/common.txt',
    'own input': 'cat ${{ workspace.dir }}/data/${{ unit.id }}.txt',
    variable: 'echo $SETTING',
    env: 'echo $TASTE',
    column: `echo \${{ ${COLOURS[kind]} | quote }}`,
  };
  const own = [
    `echo "${label} of the ${campaign} campaign, script ${task.script}"`,
    ...uses.map((source) => `line=$(${commands[source]}) && echo "${label} read $line"`),
    ...(isSplit ? [`seq -f "${label} object %g" \${{ replica.first }} \${{ replica.last }}`] : []),
    ...(task.isNoisy ? [`echo "noise ${label} $RANDOM$RANDOM$RANDOM"`] : []),
  ];
  const write = task.isFolder
    ? ['mkdir -p "$out"', 'echo "$text" > "$out/lines"', 'gate', `echo "${label} has two files" > "$out/more"`]
    : ['echo begun > "$out"', 'gate', 'echo "$text" > "$out"'];
  const sizer = isSplit && reads.find((other) => other.kind === kind);
  const givesSize = project.tasks.some(
    (other) => other.isSplit && other.reads.find((one) => one.kind === other.kind) === task,
  );
  const inputs = { input: 'data/common.txt', 'own input': 'data/${{ unit.id }}.txt' };
  return {
    ...(kind && { for_each: kind }),
    depends_on: reads.map((other) => other.name),
    inputs: uses.flatMap((source) => inputs[source] ?? []),
    ...(uses.includes('env') && { env: { TASTE: '${{ env.FLAVOUR }}' } }),
    ...(isSplit && {
      replicas: { count: '${{ CHUNKS }}', split: sizer ? `\${{ results.${sizer.name}.size }}` : '${{ SIZE }}' },
    }),
    ...(givesSize && { result: { size: 'size=(\\d+)' } }),
    script: [
      'gate',
      'out=${{ products.out }} from=()',
      ...reads.map((other) => pathsOf(project, task, other, campaign)),
      ...reads.flatMap(({ name, beside }) => (beside ? `from+=(\${{ products.${name}.beside | args }})` : [])),
      `own=$(${own.join(' && ')})`,
      'text=$(awk "$MERGE" - "${from[@]}" <<< "$own")',
      ...write,
      ...(task.beside ? ['echo "$text" > ${{ products.beside }}'] : []),
      ...(task.script === BROKEN ? ['false'] : []),
      ...(givesSize ? ['echo size=$SIZE'] : []),
    ],
    products: {
      out: { path: fileOf(task, campaign), ...(life !== 'plain' && { [life]: true }) },
      ...(task.beside && { beside: { path: `${name}-beside.out`, temporary: task.beside === 'temporary' } }),
    },
  };
}

/** A persistent product may be anyone's, so each campaign has its own. */
function fileOf({ name, life, isSplit }, campaign) {
  return `${name}${isSplit ? '-${{ replica.number }}' : life === 'persistent' ? `-${campaign}` : ''}.out`;
}

function pathsOf(project, task, other, campaign) {
  const files = other.isFolder ? '/*' : '';
  if (project.hasValues)
    return `for path in \${{ products.${other.name}.out | args }}; do from+=("$path"${files}); done`;
  if (other.kind === task.kind || other.kind === '') {
    const paths = `\${{ products.${other.name}.out${other.isSplit ? " | join(' ')" : ''} }}`;
    return `for path in ${paths}; do from+=("$path"${files}); done`;
  }
  const dirs = `\${{ units.${other.kind} | map(attribute='dir') | join(' ') }}`;
  return `for dir in ${dirs}; do from+=("$dir"/${fileOf(other, campaign)}${files}); done`;
}
