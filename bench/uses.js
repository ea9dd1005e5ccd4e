// What ShapePipe's stages use, drawn from a seed. The figures are upstream's measurements, unless marked as assumed.
const GIGABYTE = 2 ** 30;

/** Median seconds, the CPUs kept busy, and gigabytes. Where no memory is given, half of the request is assumed. */
const STAGES = {
  tile_get_images: [10, 0.2], // assumed, as are the next six
  tile_uncompress: [30, 0.95],
  tile_find_exposures: [10, 0.5],
  exp_get_images: [10, 0.2],
  exp_star_cat: [15, 0.9],
  exp_persist: [5, 0.5],
  exp_psf: [720, 7],
  exp_split: [90, 7],
  exp_mask: [114, 3.5],
  tile_merge_headers: [38, 0.95],
  tile_detect: [60, 0.95, 1.84],
  tile_vignets: [210, 0.95],
  tile_merge_cats: [15, 0.95],
  tile_make_cat: [93, 0.95],
};
/** Standard deviations of the logarithm. Equal chunks of 0.2 leave the slowest of 8 at about 1.35 times the median. */
const SPREAD = { stage: 0.25, memory: 0.05, equalChunks: 0.2, weightedChunks: 0.04 };

export function randomFrom(seed) {
  let state = seed;
  const uniform = (low = 0, high = 1) => {
    state = (state * 48271) % 2147483647;
    return low + ((high - low) * state) / 2147483647;
  };
  // The first draws of a small seed are small.
  for (let turn = 0; turn < 5; turn++) uniform();
  const around = (median, spread) =>
    median * Math.exp(spread * Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform()));
  return { uniform, around };
}

export function usesFrom(seed) {
  const { uniform, around } = randomFrom(seed);
  return {
    /** A tile has 30,000 to 35,000 objects, of 1.3 to 1.5 s each. Its chunks' weights are in seconds. */
    cut(count) {
      const total = Math.round(uniform(30_000, 35_000));
      return { total, weights: Array(count).fill((total * uniform(1.3, 1.5)) / count) };
    },
    /** A task of another recipe is taken to use a quarter of its time, half of its memory and nearly all its CPUs. */
    of({ name, timeout = 240, replicas }, { cpus = 1, memory = 0 }, weight) {
      const [median, load, gigabytes] = weight ? [weight, 0.99, 2.3] : (STAGES[name] ?? [timeout / 4, 0.9 * cpus]);
      const seconds = around(median, SPREAD[!weight ? 'stage' : replicas.weights ? 'weightedChunks' : 'equalChunks']);
      const peakMemory = around(gigabytes ? gigabytes * GIGABYTE : memory / 2, SPREAD.memory);
      return { seconds, cpuSeconds: seconds * load, peakMemory };
    },
  };
}
