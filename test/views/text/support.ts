import { until, workspace } from '../../support/workspace.ts';

/** Exposure 007 is shared by both tiles. */
const LISTS = { 'lists/210.290': '007\n008\n', 'lists/210.291': '007\n009\n', 'lists/211.290': '010\n' };

// A file in `hooks` named TASK-ID is run by that instance, to make it fail, lose parts or wait.
const hook = (task) => `hook="$HOOKS/${task}-\${{ unit.id }}"; if [ -e "$hook" ]; then . "$hook"; fi`;

export function surveyRecipe() {
  return {
    version: '0.1',
    variables: { MODEL: { value: 'gauss' }, CHUNKS: { value: 2, tracked: false } },
    campaign: {
      state_dir: 'state',
      units: [
        { name: 'tile', file: 'tiles.txt', dir: 'tiles/${{ unit.id }}' },
        { name: 'exposure', of: 'tile', listed_by: 'find', file: '${{ parent.dir }}/list', dir: 'exp/${{ unit.id }}' },
      ],
    },
    workflow: {
      name: 'survey',
      variables: { HOOK_DIR: { value: '${{ workspace.dir }}/hooks', tracked: false } },
      env: { HOOKS: '${{ HOOK_DIR }}', LISTS: '${{ workspace.dir }}/lists' },
      tasks: [
        { name: 'find', for_each: 'tile', script: [hook('find'), 'cp "$LISTS/${{ unit.id }}" list'] },
        {
          name: 'psf',
          for_each: 'exposure',
          script: [
            'mkdir -p psf; for ccd in 0 1 2 3; do echo ${{ variables.MODEL }} > psf/model-$ccd.psf; done',
            'lose() { rm psf/model-$1.psf; echo "Not enough stars: $2 in $PWD/image" > psf/ccd-$1.log; }',
            'echo fitting ${{ unit.id }}',
            hook('psf'),
          ],
          retries: { count: 1, interval: 0 },
          products: { store: { path: 'psf', temporary: true, size: '1M' } },
          probes: {
            completeness: {
              floors: { models: { glob: 'psf/*.psf', min: 4, warn: true } },
              part: '-(\\d+)\\.\\w+$',
              reasons: { logs: 'psf/*.log', patterns: ['Not enough stars', 're:^=.*'] },
            },
          },
        },
        {
          name: 'stamps',
          for_each: 'tile',
          depends_on: ['psf'],
          script: [hook('stamps'), 'echo cut > stamps; echo objects: 6'],
          result: { objects: 'objects: (\\d+)' },
          products: { store: { path: 'stamps', temporary: true } },
        },
        {
          name: 'fit',
          for_each: 'tile',
          depends_on: ['stamps'],
          replicas: { count: '${{ variables.CHUNKS }}', split: '${{ results.stamps.objects }}' },
          script: [
            'chunk=${{ replica.number }}',
            hook('fit'),
            'seq ${{ replica.first }} ${{ replica.last }} > chunk-$chunk',
          ],
          products: { chunk: { path: 'chunk-${{ replica.number }}', temporary: true } },
        },
        {
          name: 'catalogue',
          for_each: 'tile',
          depends_on: ['fit'],
          script: ['cat chunk-* > catalogue'],
          products: { catalogue: { path: 'catalogue', final: true } },
        },
      ],
    },
  };
}

/** A campaign of three tiles and four exposures. `hooks` maps `TASK-ID` to shell lines. */
export function survey(t, hooks = {}) {
  const hookFiles = Object.entries(hooks).map(([name, lines]) => [`hooks/${name}`, `${lines}\n`]);
  const place = workspace(t, {
    'survey.yaml': surveyRecipe(),
    'tiles.txt': '210.290\n210.291\n211.290\n',
    ...LISTS,
    ...Object.fromEntries(hookFiles),
  });
  const run = ['run', '-f', 'survey.yaml', '-j', '4'];
  return {
    ...place,
    run: (code, ...args) => place.exits(code, ...run, ...args),
    startRun: () => place.start(...run),
    reaches: (gate) => until(() => place.exists(`hooks/${gate}.reached`), `a task to reach ${gate}`),
    open: (gate) => place.write(`hooks/${gate}.open`, ''),
    why: async (...args) => (await place.json('why', ...args)).instances[0],
  };
}

/** Shell lines that hold a task until the test opens the gate. */
export function gate(name) {
  return `touch "$HOOKS/${name}.reached"; until [ -e "$HOOKS/${name}.open" ]; do sleep 0.02; done`;
}
