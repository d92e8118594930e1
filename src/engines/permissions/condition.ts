export { meetsCondition } from './judge';
