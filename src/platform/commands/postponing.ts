export { postponable, Postponed, seenThrough } from './slots';
