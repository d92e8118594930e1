export type { Fault } from './model';
export { classify } from './anthropic-faults';
