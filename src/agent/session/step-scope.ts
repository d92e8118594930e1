export type { Attempt, StepScope } from './session';
