export { watchLaunches as main } from '../../remote/client/watch.ts';
