// The keys that make tasks differ by instance: `when`, optional products, `early_cutoff`, named inputs and requests.
import { diceOf } from './dice.ts';

/** Half the campaigns get them. */
export function addValues(project, seed) {
  const dice = diceOf(`values ${seed}`);
  if (!dice.chance(50)) return project;
  Object.assign(project, { hasValues: true, skipped: dice.pick(['a', 'b', 'p', 'none']) });
  for (const task of project.tasks) {
    const judge = task.reads.find(({ kind, isSplit }) => kind === task.kind && !isSplit);
    const givesSize = project.tasks.some((other) => other.isSplit && other.reads.includes(task));
    task.when = !givesSize && dice.chance(40) && (judge && dice.chance(50) ? judge : 'by id');
    task.isOptional = task.life !== 'persistent' && dice.chance(25);
    task.cutsOff = !task.isSplit && dice.chance(35);
    task.remark = 1;
    task.isGrouped = task.kind === 'item' && project.tasks.every(({ kind }) => kind === 'item') && seed % 2 === 0;
  }
  return project;
}

/** `spec` is the task as it would be without them. */
export function withValues(project, task, spec) {
  if (!project.hasValues) return spec;
  const { kind, when, isOptional, isSplit } = task;
  const byId = `${kind ? 'unit.id' : "'a'"} != '${project.skipped}'`;
  const inputs = Object.fromEntries(spec.inputs.map((path, at) => [`file${at}`, path.replace('.txt', '.t*')]));
  const sizes = [...Object.keys(inputs).map((name) => `inputs.${name}`)];
  if (!task.isGrouped) sizes.push(...task.reads.map(({ name }) => `products.${name}.out`));
  const unmade =
    isOptional && task.script !== 2 ? [`[[ ${kind ? '${{ unit.id }}' : task.script} != [aqx3] ]] || rm -r "$out"`] : [];
  const condition = when && (when === 'by id' ? byId : `results.${when.name}.version != 2`);
  // A fresh run could be wrong in the same way, so a task that runs against its `when` fails.
  const guard = when?.name ? [`\${{ 'true' if ${condition} else 'false' }}`] : [];
  return {
    ...spec,
    inputs,
    ...(condition && { when: `\${{ ${condition} }}` }),
    ...(task.isGrouped && { group: 'together' }),
    ...(isSplit && { replicas: { ...spec.replicas, allow_empty: true } }),
    early_cutoff: task.cutsOff,
    resources: { memory: `\${{ 50 + [${sizes}] | size_mb }}M` },
    result: { ...spec.result, version: 'version=(\\d+)' },
    script: [`: remark ${task.remark}`, ...guard, ...spec.script, ...unmade, `echo version=${task.script}`],
    products: { ...spec.products, out: { ...spec.products.out, optional: isOptional } },
  };
}

export const VALUE_EDITS = [
  ({ project, dice }) => {
    if (!project.tasks.some(({ when }) => when === 'by id')) return undefined;
    project.skipped = dice.pick(['a', 'b', 'p', 'none'].filter((id) => id !== project.skipped));
    return `skip the unit ${project.skipped}`;
  },
  ({ project, dice }) => {
    const task = project.hasValues && dice.pick(project.tasks);
    return task && `set the remark in ${task.name}, which changes no product, to ${++task.remark}`;
  },
  ({ project, dice }) => {
    const task = project.hasValues && dice.pick(project.tasks.filter(({ isSplit }) => !isSplit));
    if (!task) return undefined;
    task.cutsOff = !task.cutsOff;
    return `set early_cutoff of ${task.name} to ${task.cutsOff}`;
  },
  ({ project }) => {
    if (!project.hasValues || !project.tasks.some(({ isSplit }) => isSplit)) return undefined;
    project.size = project.size === 0 ? 3 : 0;
    return `set the size of splits to ${project.size}`;
  },
];
