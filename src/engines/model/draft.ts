export type { Answer } from './model';
