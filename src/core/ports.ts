import type { ApprovalReply, PendingApproval } from './approvals';
import type { BatchActivities } from './batch-ports';
import type { CompactionTrigger } from './context-plan';
import type { DeliveryActivities } from './delivery-ports';
import type { ChildRef, HandedBack, Handoff, WorkflowRef } from './family';
import type { Budget, Limits } from './limits';
import type { AccountRefusal, BaselineTaken, Checked, Compacted, ModelOutcome } from './outcomes';
import type { PermissionDenial } from './session-api';
import type { SessionInput } from './session-input';
import type { CacheRefresh, Spend } from './spend';
import type { Head, Transition } from './state';
import type { CallReport, StopCause } from './tool-calls';
import type { Listing } from './visibility';

/** A point in one session's conversation. */
export interface Position {
  readonly sessionId: string;
  readonly head: Head;
}

export interface BudgetChange {
  /** Counts from 1 in each run. */
  readonly number: number;
  readonly maxBudgetUsd: Budget;
}

/** One iteration of the loop. Whatever it does, it first adds the last round's results and the news to the transcript. */
export interface Step extends Position {
  readonly step: number;
  /** The transition that led here. Some come with a note for the model. */
  readonly transition: Transition;
  readonly messages: readonly string[];
  /** The ids of those that are running. */
  readonly children: readonly string[];
  readonly isEscalated: boolean;
  readonly summaryFailures: number;
  /** Answers in a row that could not be used. */
  readonly discards?: number;
  /** Made at this step before it held. Its attempts go on counting from there, so each has a record of its own. */
  readonly earlierAttempts?: number;
  readonly budgetLeftUsd?: number;
  /** The budget that `setLimits` last gave, for a resume to keep. */
  readonly budgetChange?: BudgetChange;
}

/** One of the calls in the answer at `head`. */
export interface CallRef extends Position {
  readonly toolUseId: string;
}

/** The calls of the answer at `head`, once they have run. */
export type RoundRef = Position & Pick<Step, 'budgetLeftUsd'>;

export interface RoundLabel {
  /** For the timeline. Missing if the model gave none. */
  readonly title?: string;
  readonly spend: Spend;
}

export interface CallResumption {
  /** Whether there is anyone to wait for. */
  readonly canAsk: boolean;
  readonly reply?: ApprovalReply;
  readonly handedBack?: HandedBack;
}

/** The root of a tree has stopped working, and its owner should know. */
export interface Alert {
  /** The same on every attempt. */
  readonly key: string;
  readonly kind: 'account_hold' | 'pause';
  readonly why: string;
}

export interface CheckOptions {
  /** The model is at work because a Stop hook sent it back. */
  readonly isStopHookActive: boolean;
}

export interface Opening {
  readonly head: Head;
  /** The turns that a resumed session had taken before. */
  readonly earlierTurns: number;
  /** From its agent file, the settings, and the run that it resumes. */
  readonly limits: Pick<Limits, 'maxTurns' | 'maxToolCalls' | 'maxBudgetUsd'>;
  readonly listing: Listing;
  /** The check has to run before the first request. */
  readonly needsBaseline?: boolean;
}

export interface Closing {
  readonly head: Head;
  readonly lastWords: string;
  readonly structuredOutput?: unknown;
  readonly permissionDenials: PermissionDenial[];
  readonly memory?: MemoryDue;
}

/** What the end of a root session calls for. */
export interface MemoryDue {
  readonly shouldExtract: boolean;
  /** The workflow id of the project's dream, if it is time for one. */
  readonly dreamId?: string;
}

/** A dream takes its project, its model and its settings from the session whose end started it. */
export interface DreamRef extends Position {
  readonly runId: string;
}

export interface Consolidated {
  readonly changed: readonly string[];
  /** Why it stopped short, if it did. */
  readonly problem?: string;
}

export interface Pruned extends Spend {
  /** The files that had expired entries. */
  readonly pruned: readonly string[];
  /** The folder that has each changed file as it was before. */
  readonly copies: string;
}

export interface DreamResult extends Consolidated, Spend, Partial<Omit<Pruned, keyof Spend>> {
  /** How many sessions it read. */
  readonly sessions: number;
}

/** Everything a workflow can ask of the world. Each may run again after a crash, and then gives the same answer. */
export interface Activities extends BatchActivities, DeliveryActivities, HostActivities {
  /** The ids of those that have ended. It fails if none has. */
  endedAmong(workflows: readonly WorkflowRef[]): Promise<string[]>;
  /** For a child that ended without a result: cancels its descendants, and adds up what all of them have spent. */
  abandonChild(child: ChildRef): Promise<Spend>;
  /** Stores the system prompt, the tool list and the task. `runId` tells apart two uses of one session id. */
  openSession(request: { sessionId: string; runId: string; input?: SessionInput; canAsk?: boolean }): Promise<Opening>;
  /** Runs the user's check before any work, for the later ones to be compared with. */
  runBaseline(step: Step): Promise<BaselineTaken>;
  callModel(step: Step): Promise<ModelOutcome | AccountRefusal>;
  compact(step: Step, trigger: CompactionTrigger): Promise<Compacted | AccountRefusal>;
  /** Notes the state of the workspace as the session stops to wait for the user. */
  checkpointRest(step: Step): Promise<void>;
  /** Makes the next turn's context ready while the session is idle. */
  prepareTurn(step: Step): Promise<Compacted | ModelOutcome>;
  /** Writes the summaries that a collapse will need, and changes nothing. */
  stageSummaries(step: Step): Promise<Spend>;
  /** Keeps the context in the API's prompt cache for an hour, unless it has expired by then. */
  refreshCache(step: Step, expiresAt: number): Promise<CacheRefresh>;
  /** Runs the user's checks on work that the model calls finished. */
  checkWork(step: Step, options: CheckOptions): Promise<Checked | AccountRefusal>;
  /** Accounts for a step that was cancelled, and ends its commands. */
  abandonStep(step: Step, cause: StopCause): Promise<ModelOutcome>;
  abandonStaging(step: Step): Promise<Spend>;
  labelRound(round: RoundRef): Promise<RoundLabel>;
  abandonLabel(round: RoundRef): Promise<Spend>;
  /** Runs a call, or says what it needs of the user or the workflow. It is then run again, with what came of that. */
  runTool(call: CallRef, asking: CallResumption): Promise<CallReport | PendingApproval | Handoff | AccountRefusal>;
  /** Ends a call, with its command if it has one, and gives it a result. */
  stopTool(call: CallRef, cause: StopCause): Promise<CallReport>;
  /** Ends the hooks that hold up a call which may not itself be stopped. */
  callOffTool(call: CallRef): Promise<void>;
  compensateTool(call: CallRef): Promise<string>;
  /** These two run the Notification hooks. */
  notifyOfSession(position: Position, alert: Alert): Promise<void>;
  notifyOfBatch(request: { batchId: string }, alert: Alert): Promise<void>;
  /** Leaves the transcript whole and no process behind. */
  closeSession(step: Step): Promise<Closing>;
  /** Saves what a closed session has learned. */
  extractMemories(step: Step): Promise<Spend>;
  abandonExtraction(step: Step): Promise<Spend>;
  /** Forgets what only a running session needs. */
  releaseSession(position: Position): Promise<void>;
  /** Stores the memory as it stands. False if another dream has run since this one was found due. */
  orientDream(dream: DreamRef): Promise<boolean>;
  /** Stores what the sessions since the last dream were about, and counts them. */
  gatherDream(dream: DreamRef): Promise<number>;
  consolidateDream(dream: DreamRef): Promise<Consolidated>;
  pruneDream(dream: DreamRef): Promise<Pruned>;
}

/** What a host must have to take a session or a batch. */
export interface HostRequirements {
  readonly cwd?: string;
  readonly resume?: string;
  readonly retry?: string;
  readonly environmentId?: string;
}

export interface HostOffer {
  readonly queue: string;
  readonly hasWorkspace: boolean;
  /** It also has the environment that the caller handed over, if there is one. */
  readonly isBest: boolean;
}

/** The hosts to pass over. Each counts again once it has polled after its time. */
export type Dismissals = Readonly<Record<string, number>>;

export interface HostActivities {
  offer(need: HostRequirements): Promise<HostOffer>;
  /** The queues of the hosts that have polled lately. Some may be dead. */
  listHosts(): Promise<string[]>;
  /** The same without the dismissed. It fails if none is left. */
  newHosts(dismissed: Dismissals): Promise<string[]>;
  /** Always fails, so that it is retried until no worker of the host takes it. */
  attend(): Promise<never>;
}
