export { topInTmp } from './path-rules';
