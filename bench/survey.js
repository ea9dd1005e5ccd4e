// A made-up survey, and one graph of jobs over it for spflow and its peers. Every job only touches its own file.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const CHUNKS = 8;
const EXPOSURES_A_TILE = 2.7;

// name, the stages of the same unit that it needs, and the stage of each related unit that it needs
const TILE_STAGES = [
  ['get_images', []],
  ['uncompress', ['get_images']],
  ['find_exposures', ['uncompress']],
  ['merge_headers', ['find_exposures'], 'split'],
  ['detect', ['merge_headers']],
  ['vignets', ['detect'], 'psf'],
  ['ngmix', ['vignets']],
  ['merge_cats', ['ngmix']],
  ['make_cat', ['merge_cats']],
];
const EXPOSURE_STAGES = [
  ['get_images', []],
  ['split', ['get_images']],
  ['star_cat', ['get_images']],
  ['mask', ['split', 'star_cat']],
  ['psf', ['mask']],
  ['clean', [], 'vignets'],
];
const KINDS = [
  { kind: 'tile', other: 'exp', stages: TILE_STAGES },
  { kind: 'exp', other: 'tile', stages: EXPOSURE_STAGES },
];

export function write(path, text) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}

/** Tiles on a square grid, each with its 7 to 10 nearest exposures, so that only neighbours share one. */
export function makeSurvey(tiles) {
  let seed = 1;
  const random = () => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  const height = Math.ceil(Math.sqrt(tiles));
  const cellOf = (index) => [Math.floor(index / height), index % height];
  const exposures = Math.max(10, Math.round(tiles * EXPOSURES_A_TILE));
  const pointings = new Map();
  for (let index = 0; index < exposures; index++) {
    const [x, y] = cellOf(Math.floor((index * tiles) / exposures));
    const name = String(1_000_000 + ((index * 1_234_567) % 2_000_000));
    const pointing = { name, x: x + random() - 0.5, y: y + random() - 0.5 };
    pointings.set(`${x},${y}`, [...(pointings.get(`${x},${y}`) ?? []), pointing]);
  }
  const offsets = [-2, -1, 0, 1, 2];
  const lists = Array.from({ length: tiles }, (_, index) => {
    const [x, y] = cellOf(index);
    const distance = (pointing) => Math.hypot(pointing.x - x, pointing.y - y);
    const nearby = offsets.flatMap((dx) => offsets.flatMap((dy) => pointings.get(`${x + dx},${y + dy}`) ?? []));
    const chosen = nearby.sort((a, b) => distance(a) - distance(b)).slice(0, 7 + Math.floor(random() * 4));
    return [`${210 + x}.${296 + y}`, chosen.map(({ name }) => name).sort()];
  });
  return new Map(lists);
}

const CONFIGS =
  `tile_Git tile_Uz tile_Fe exp_Gie exp_Sp exp_Ma exp_psfex tile_Mh_exp tile_Sx tile_PiViVi tile_Ng_template
  merge_sep_cats tile_Mc`.split(/\s+/);

/** What the recipe wants to find before it plans. */
const NEEDED = [
  'shapepipe/src/main.py',
  'shapepipe/workflow/scripts/star_cats.py',
  ...CONFIGS.map((name) => `shapepipe/workflow/config/cfis/config_${name}.ini`),
  'inputs/tiles/README',
  'inputs/exposures/README',
];

/** A workspace in which ShapePipe's recipe can be planned. */
export function writeShapePipe(dir, tiles) {
  write(join(dir, 'tiles.txt'), `${[...makeSurvey(tiles).keys()].join('\n')}\n`);
  for (const path of NEEDED) write(join(dir, path), '');
}

function relationsOf(survey) {
  const tilesOf = new Map();
  for (const [tile, exposures] of survey) {
    for (const exposure of exposures) tilesOf.set(exposure, [...(tilesOf.get(exposure) ?? []), tile]);
  }
  return { tile: survey, exp: tilesOf };
}

const filesOf = (kind, id, stage) =>
  (stage === 'ngmix' ? Array.from({ length: CHUNKS }, (_, chunk) => `ngmix_${chunk}`) : [stage]).map(
    (name) => `run/${kind}/${id.slice(0, 2)}/${id}/${name}.json`,
  );

/** Each job's file, and the files that it waits for. */
export function* jobsOf(survey) {
  const related = relationsOf(survey);
  for (const { kind, other, stages } of KINDS) {
    for (const [id, others] of related[kind]) {
      for (const [stage, own, shared] of stages) {
        const needs = [
          ...own.flatMap((name) => filesOf(kind, id, name)),
          ...(shared ? others.flatMap((unit) => filesOf(other, unit, shared)) : []),
        ];
        for (const file of filesOf(kind, id, stage))
          yield { file, needs, isLast: stage === 'make_cat' || stage === 'clean' };
      }
    }
  }
}

export function writeLists(dir, survey) {
  write(join(dir, 'tiles.txt'), `${[...survey.keys()].join('\n')}\n`);
  for (const [tile, exposures] of survey)
    write(join(dir, 'exposures', tile.slice(0, 2), `${tile}.txt`), `${exposures.join('\n')}\n`);
}

export const WRITERS = {
  spflow(dir, survey) {
    writeLists(dir, survey);
    const tasks = KINDS.flatMap(({ kind, other, stages }) =>
      stages.map(([stage, own, shared]) => {
        const file = stage === 'ngmix' ? 'ngmix_${{ replica.index }}.json' : `${stage}.json`;
        return {
          name: `${kind}_${stage}`,
          for_each: kind,
          depends_on: [...own.map((name) => `${kind}_${name}`), ...(shared ? [`${other}_${shared}`] : [])],
          ...(stage === 'ngmix' && { replicas: { count: CHUNKS } }),
          script: [`touch ${file}`],
          products: { manifest: { path: file, final: stage === 'make_cat' } },
        };
      }),
    );
    const units = [
      { name: 'tile', file: 'tiles.txt', dir: 'run/tile/${{ unit.id[:2] }}/${{ unit.id }}' },
      {
        name: 'exp',
        of: 'tile',
        shared: true,
        file: 'exposures/${{ parent.id[:2] }}/${{ parent.id }}.txt',
        dir: 'run/exp/${{ unit.id[:2] }}/${{ unit.id }}',
      },
    ];
    write(
      join(dir, 'sflow.yaml'),
      JSON.stringify({ campaign: { units }, workflow: { name: 'survey', tasks } }, null, 1),
    );
  },

  make(dir, survey) {
    const jobs = [...jobsOf(survey)];
    // Without -rR make would search its built-in rules for every file. It makes no folders, so a unit's first job does.
    const rules = jobs.map(
      ({ file, needs }) => `${file}: ${needs.join(' ')}\n\t@${needs.length > 0 ? '' : 'mkdir -p $(@D) && '}touch $@\n`,
    );
    write(
      join(dir, 'Makefile'),
      `MAKEFLAGS += -rR\nSHELL := /bin/bash\n.PHONY: all\nall: ${lastFiles(jobs)}\n${rules.join('')}`,
    );
  },

  ninja(dir, survey) {
    const jobs = [...jobsOf(survey)];
    const edges = jobs.map(({ file, needs }) => `build ${file}: job ${needs.join(' ')}\n`);
    write(
      join(dir, 'build.ninja'),
      `rule job\n  command = touch $out\n${edges.join('')}build all: phony ${lastFiles(jobs)}\ndefault all\n`,
    );
  },

  snakemake(dir, survey) {
    write(
      join(dir, 'related.json'),
      JSON.stringify(relationsOf(survey), (_, value) => (value instanceof Map ? Object.fromEntries(value) : value)),
    );
    const rules = KINDS.flatMap(({ kind, other, stages }) =>
      stages.map(([stage, own, shared]) => {
        const needs = [
          ...own.map((name) => `files("${kind}", [w.id], "${name}")`),
          shared ? `files("${other}", RELATED["${kind}"][w.id], "${shared}")` : '[]',
        ];
        const output = `run/${kind}/{shard}/{id}/${stage === 'ngmix' ? 'ngmix_{chunk}' : stage}.json`;
        return `rule ${kind}_${stage}:\n    input: lambda w: ${needs.join(' + ')}\n    output: "${output}"\n    shell: "touch {output}"\n`;
      }),
    );
    const head = `import json
RELATED = json.load(open("related.json"))
def files(kind, ids, stage):
    names = ["ngmix_%d" % k for k in range(${CHUNKS})] if stage == "ngmix" else [stage]
    return ["run/%s/%s/%s/%s.json" % (kind, i[:2], i, name) for i in ids for name in names]
rule all:
    input: files("tile", RELATED["tile"], "make_cat"), files("exp", RELATED["exp"], "clean")
`;
    write(join(dir, 'Snakefile'), [head, ...rules].join('\n'));
  },
};

function lastFiles(jobs) {
  return jobs.flatMap(({ file, isLast }) => (isLast ? [file] : [])).join(' ');
}
