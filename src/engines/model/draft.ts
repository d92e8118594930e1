export type { Answer } from './anthropic';
