import { type JSX, render } from 'preact';
import { useState } from 'preact/hooks';
import type { PageData } from '../types.ts';
import { Failures } from './failures.tsx';
import type { Filter } from './filter.ts';
import { Graph } from './graph.tsx';
import { Headline } from './headline.tsx';
import { Checks, Losses, Waivers } from './losses.tsx';
import { Maps } from './map.tsx';
import { Resources, Tasks } from './resources.tsx';
import { Results } from './results.tsx';
import { Disk, Timeline } from './timeline.tsx';

/** A map of more units takes the whole width. */
const CROWD = 2000;

function Page({ data }: { data: PageData }): JSX.Element {
  const [filter, setFilter] = useState<Filter>('');
  const hasMap = data.kinds.some(({ map }) => map);
  const isCrowded = data.kinds.some(({ map }) => map && map.units.length > CROWD);
  const charts = (
    <>
      <Timeline past={data.past} />
      <Disk data={data} />
    </>
  );
  return (
    <>
      <Headline data={data} />
      <main>
        <div class="overview">
          <Graph data={data} showFailures={setFilter} />
          <div class={isCrowded ? 'stack whole' : 'stack'}>
            {hasMap ? <Maps kinds={data.kinds} showFailures={setFilter} /> : charts}
          </div>
        </div>
        {hasMap && charts}
        <Failures data={data} filter={filter} setFilter={setFilter} />
        <Waivers data={data} />
        <Checks data={data} />
        <Losses data={data} showFailures={setFilter} />
        <Results results={data.results} />
        <Resources data={data} />
        <Tasks tasks={data.tasks} />
      </main>
      <footer>
        From the state in <code>{data.status.state_dir}</code>. Times are in{' '}
        {Intl.DateTimeFormat().resolvedOptions().timeZone}.
      </footer>
    </>
  );
}

const data: PageData = JSON.parse(document.getElementById('data')!.textContent);
render(<Page data={data} />, document.body.appendChild(document.createElement('div')));
