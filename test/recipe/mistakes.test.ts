import assert from 'node:assert/strict';
import { test } from 'node:test';
import { assertRefused, campaign, failure, ONE_TASK, tasks } from './support.ts';

const task = (keys) => tasks(`a: { script: [x], ${keys} }`);
const top = (keys) => `${keys}\n${ONE_TASK}`;
const perTile = (keys) => campaign(`a: { for_each: tile, script: [x], ${keys} }`);
const reading = (expression, keys = 'for_each: tile') => campaign(`a: { ${keys}, script: ["\${{ ${expression} }}"] }`);

// In each recipe, » marks where the one error must point.
const MISTAKES = {
  YAML: [
    [
      tasks('a:', '  script:', '    - »{ echo a: b }'),
      /script\[0\] must be a single value, not a mapping.*needs quotes/,
    ],
    [tasks('a: { script: [echo $»{{ x }}] }'), /Invalid YAML.*needs quotes/],
    [tasks('a:', '  script:', '    - ! »grep x y'), /reads "!" as a tag/],
    [`${ONE_TASK}»---\nversion: "0.1"`, /one YAML document/],
    ['»- a list', /A recipe is a YAML mapping/],
    [task('env: »*nowhere'), /No anchor &nowhere/],
  ],
  keys: [
    [tasks('a: { »scirpt: [x] }'), /Unknown key "scirpt".*Did you mean "script"\?/],
    [task('»timeuot: null'), /Did you mean "timeout"\?/],
    [task('»constructor: 1'), /Unknown key "constructor"/],
    [tasks('»a: { timeout: 1m }'), /workflow\.tasks\.a needs "script"/],
    [tasks('a: { script: »[] }'), /cannot be empty/],
    [task('depends_on: »b'), /must be a list/],
    [tasks('- { name: a, script: [x] }', '- { name: »a, script: [y] }'), /"a" is already on line 4/],
    [tasks('- »{ script: [x] }'), /needs a "name"/],
    [tasks('»../a: { script: [x] }'), /cannot name a task/],
    [top('version: »0.2'), /must be "0.1"/],
    [top('backends: { c: { type: »slrum } }'), /Did you mean "slurm"\?/],
    [top('backends: { »c: { nodes: 1 } }'), /needs "type"/],
    [top('campaign: {}\nbackends: { c: { type: local, »account: x } }'), /Unknown key "account".*type is local/],
    [
      `backends: { c: { type: slurm } }\n${campaign('»a: { for_each: tile, group: g, script: [x], operator: { ntasks: 2 } }')}`,
      /has srun options, which need a step of its own/,
    ],
    [task('operator: { »ntasks: 2 }'), /Unknown key "ntasks".*type is bash/],
    [task('backend: { name: local, »nodes: 2 }'), /Unknown key "nodes"/],
    [task('probes: { readiness: { tcp_port: { port: 1 }, »intervall: 1 } }'), /Did you mean "interval"\?/],
    [task('probes: { failure: [{ tcp_port: { port: 1, »hots: x } }] }'), /Did you mean "host"\?/],
    [task('probes: { readiness: »soon }'), /must be a mapping/],
    [task('probes: { readiness: { tcp_port: { port: 1 }, »http_get: { url: "http://x" } } }'), /exactly one of/],
    [task('env: { »A-B: 1 }'), /cannot name an environment variable/],
  ],
  'backends and operators': [
    [top('backends: { c: { type: »osmo } }'), /"type: osmo" is not supported yet/],
    [top('backends: { c: { type: slurm, mode: »jobs } }'), /needs a top-level "campaign" block/],
    [top('campaign: {}\nbackends: { c: { type: slurm, description: ours, »qos: high } }'), /Unknown key "qos"/],
    [top('operators: { o: { type: »docker, image: x } }'), /its operator is "docker_run"/],
    [task('operator: { type: srun, »container_image: x }'), /Only Slurm can honour "container_image".*has type local/],
    [`backends: { c: { type: docker, image: x } }\n${task('operator: { type: »srun }')}`, /needs a Slurm backend/],
    [
      `backends: { c: { type: slurm } }\n${task('operator: { type: »docker_run, image: x }')}`,
      /needs a docker or local backend/,
    ],
    [top('backends: { »c: { type: docker } }'), /needs an "image"/],
    [top('backends: { c: { type: docker, image: x, mounts: [»data] } }'), /SOURCE:TARGET/],
    [
      top('backends: { c: { type: docker, image: x, hosts: [»{ name: a }] } }'),
      /needs "address", "docker_host" or "context"/,
    ],
    [
      top('backends: { »c: { type: docker, image: x, exclude_nodes: a, hosts: [{ name: a, context: a }] } }'),
      /leave none/,
    ],
    [
      top('campaign: {}\nbackends: { »c: { type: docker, image: x, hosts: [{ name: a, context: a }] } }'),
      /shared_files: true/,
    ],
    [task('operator: »{ type: docker_run, image: x, extra_args: [-it] }'), /cannot be given -it/],
    [task('operator: { type: ssh, host: a, »extra_args: [-tt] }'), /cannot be given -tt/],
    [task('operator: { type: ssh, host: »-oProxyCommand=x }'), /Expected a host name/],
  ],
  'uploads and monitors': [
    [top('storage: { s: { type: s3, bucket: »"s3://b" } }'), /a bucket's name/],
    [task('uploads: [{ target: »s, from: x }]'), /no storage target "s"/],
    [
      `storage: { s: { type: s3, bucket: b } }\n${task('uploads: [{ target: s, from: "${{ »workflow.id }}" }]')}`,
      /"id"/,
    ],
    [task('monitor: { interval: »5 }'), /at least 100/],
    [task('monitor: { report: { format: [csv, »pdf] } }'), /csv or svg or png/],
    [task('monitor: »{ resources: { used_by_tasks: [b] } }'), /"b", which is not an enabled task/],
  ],
  values: [
    [task('resources: { cpus: »"${{ 4 / 2 }}" }'), /whole number.*gives "2.0".*"\/\/"/],
    [task('resources: { memory: »lots }'), /a size such as/],
    [task('timeout: »soon'), /a duration such as/],
    [task('ports: [{ port: »70000 }]'), /from 1 to 65535/],
    [task('result: { n: »"(" }'), /Invalid regular expression: unterminated group/],
    [task('result: { patterns: [{ name: n, regex: "(a)", group: »2 }] }'), /no group "2"/],
    [task('result: { file: »out.txt }'), /must end in \.json/],
    [task('replicas: { count: »0 }'), /at least 1/],
    [`variables: { V: 1 }\n${task('replicas: { variables: [»V] }')}`, /no "domain"/],
    [top('variables: { V: { value: »2.0, type: integer } }'), /has type integer/],
    [top('backends: { c: { type: local, default: true }, d: { type: local, default: »true } }'), /Only one backend/],
    [top('backends: { »c: { type: slurm, include_nodes: [n1], exclude_nodes: [n1] } }'), /both included and excluded/],
    [top('artifacts: { A: { uri: fs://x, content: »y } }'), /Only a file:\/\/ artifact/],
    [`backends: { c: { type: slurm } }\n${task('operator: { container_image: »<your-image> }')}`, /is a placeholder/],
  ],
  expressions: [
    [
      `variables: { SIZE: 1 }\n${tasks('a:', '  script:', '    - |', '      one', '      two ${{ »variables.SIEZ }}')}`,
      /Did you mean "SIZE"\?/,
    ],
    [
      `variables: { A: "\${{ »NOEP }}", B: "\${{ A }}" }\n${task('timeout: "${{ B }}"')}`,
      /no variable or context "NOEP"/,
    ],
    [top('variables: { »A: "${{ B }}", B: "${{ variables.C }}", C: "${{ A }}" }'), /cycle: A -> B -> C -> A/],
    [top('variables: { A: "${{ 1 »// 0 }}" }'), /zero/],
    [tasks('a: { script: ["${{ 1 + »}}"] }'), /./],
    [top('backends: { »c: { type: slurm, nodes: "${{ backends.c.nodes | length }}" } }'), /cannot read the nodes/],
    [task('timeout: "${{ »task.cpus }}"'), /"task" cannot be read here/],
    [tasks('s: { script: [x], replicas: {} }', 'a: { script: ["${{ »task.s.nodes }}"] }'), /task\.s is a list/],
    [
      tasks('s: { script: [x], replicas: {} }', 'a: { script: ["${{ »task.s_0.nodes[0].ip_adress }}"] }'),
      /Did you mean "ip_address"\?/,
    ],
    [reading('»unit.band'), /unit has no "band"/],
    [reading('»unit.id', 'timeout: 1m'), /has no "for_each"/],
    [reading('»units.star | length'), /Nothing says which star belongs with which/],
    [reading('»replica.first', 'replicas: { count: 2 }'), /need "replicas.split"/],
    [reading('»results.find.n', 'for_each: tile, after: [find]'), /needs "find" in "depends_on"/],
    [reading('»results.find.m', 'for_each: tile, depends_on: [find]'), /results\.find has no "m"/],
    [reading('»products.find.lst', 'depends_on: [find]'), /products\.find has no "lst"/],
    [perTile('products: { p: "${{ »task.attempt }}" }'), /"task" cannot be read here/],
    [`campaign: { units: { k: { values: [1], dir: "\${{ »unit.dir }}" } } }\n${ONE_TASK}`, /cannot read unit\.dir/],
  ],
  'data in a script': [
    [reading('»unit.name'), /unit\.name holds text.*"env".*"\| quote"/],
    [reading('»unit'), /^unit holds text/],
    [reading("»units.exposure | map(attribute='name') | join(' ')"), /holds text/],
    [reading('»unit.ra', 'for_each: star'), /unit\.ra holds text/],
    [reading('»unit.dir', 'for_each: star'), /unit\.dir holds text/],
    [reading('»products.p', 'for_each: tile, products: { p: "${{ unit.name }}.fits" }'), /products\.p holds text/],
    [
      tasks(
        'a: { script: [x], result: { patterns: [{ name: s, regex: x, type: string }] } }',
        'b: { depends_on: [a], script: ["${{ »results.a.s }}"] }',
      ),
      /holds text/,
    ],
  ],
  links: [
    [tasks('first: { script: [x] }', 'b: { script: [x], depends_on: [»frist] }'), /Did you mean "first"\?/],
    [task('backend: »locl'), /Did you mean "local"\?/],
    [task('operator: »nothing'), /no operator "nothing"/],
    [task('probes: { failure: { log_watch: { match_pattern: x, logger: »other } } }'), /no task "other"/],
    [
      tasks(
        'a: { script: [x], depends_on: [»b] }',
        'b: { script: [x], after: [c] }',
        'c: { script: [x], depends_on: [a] }',
      ),
      /cycle: a -> b -> c -> a/,
    ],
    [tasks('a: { script: [x], replicas: {} }', '»a_0: { script: [x] }'), /also the name of a replica of "a"/],
    [
      campaign('e: { for_each: exposure, script: [x], required_by: [»find] }'),
      /cycle: find -> e -> find \(which lists the exposure units\)/,
    ],
    [campaign('a: { script: ["${{ units.exposure | length }}"], required_by: [»find] }'), /cycle: find -> a -> find/],
    [
      campaign('s: { for_each: star, script: [x], depends_on: [»find] }'),
      /Nothing says which \w+ belongs with which star/,
    ],
  ],
  campaigns: [
    [task('»products: { p: x }'), /needs a top-level "campaign"/],
    [top('artifacts: { A: { uri: fs://x, freeze: »true } }'), /needs a top-level "campaign"/],
    [campaign('a: { for_each: »tiles, script: [x] }'), /Did you mean "tile"\?/],
    [perTile('allow_failed: »true'), /without "for_each"/],
    [perTile('probes: { readiness: { tcp_port: { port: 1 } } }, »products: { p: x }'), /is a service/],
    [perTile('products: { p: »"" }'), /path is empty/],
    [perTile('products: { p: »../ }'), /cleared before each attempt/],
    [perTile('products: { p: { path: x, temporary: true, final: »true } }'), /both temporary and final/],
    [perTile('replicas: { count: 2 }, products: { p: »same }'), /Every replica/],
    [top('campaign: { disk_budget: 1G, clean: »false }'), /disk budget/],
    [top('campaign: { units: { »k: {} } }'), /needs one of "file", "values"/],
    [top('campaign: { units: { »k: { values: [1], of: k } } }'), /cycle: k -> k/],
    [
      top('campaign: { units: { p: { values: [1] }, k: { of: p, file: f, listed_by: »a } } }'),
      /must have "for_each: p"/,
    ],
  ],
};

for (const [topic, cases] of Object.entries(MISTAKES)) {
  for (const [recipe, pattern] of cases) {
    test(`${topic}: ${recipe
      .split('\n')
      .find((line) => line.includes('»'))
      .trim()}`, (t) => assertRefused(t, recipe, pattern));
  }
}

test('problems come all at once, each at the fragment that set the value', (t) => {
  const { message, exitCode } = failure(t, {
    'base.yaml': tasks('fit: { script: [x], timeout: 1h, retrys: {} }'),
    'site.yaml': tasks('fit: { timeout: soon }', 'plot: { setup: x, script: [x], depends_on: [fitt] }'),
  });
  assert.equal(exitCode, 2);
  assert.equal(
    message,
    `base.yaml:4:38: Unknown key "retrys" in workflow.tasks.fit. Did you mean "retries"?
        fit: { script: [x], timeout: 1h, retrys: {} }
                                         ^
site.yaml:4:21: Expected a duration such as 90s, 30m, 2h or 1-12:00:00, not "soon".
        fit: { timeout: soon }
                        ^
site.yaml:5:20: workflow.tasks.plot.setup must be a list, not a single value. Begin each item with "- ", or write [ITEM].
        plot: { setup: x, script: [x], depends_on: [fitt] }
                       ^
site.yaml:5:49: There is no task "fitt". Did you mean "fit"?
        plot: { setup: x, script: [x], depends_on: [fitt] }
                                                    ^`,
  );
});
