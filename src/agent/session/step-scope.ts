import type { Step } from '../../core/ports';
import type { Conversation } from '../context/conversation';
import type { Session } from './session';

/** One attempt at an activity. */
export interface Attempt {
  readonly number: number;
  readonly signal: AbortSignal;
}

/** A step that is under way. */
export interface StepScope {
  readonly session: Session;
  readonly conversation: Conversation;
  readonly step: Step;
  readonly attempt: Attempt;
  /** Starts every key under which the step journals something. It is also the id of the entry that the step adds. */
  readonly key: string;
}
