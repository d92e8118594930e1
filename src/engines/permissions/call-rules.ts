export { coversCall, isHostNamed } from './rules';
