import type { SessionEvent } from '../../core/events';
import type { Secrets } from '../../platform/secrets/redaction';
import { type Emitted, type EventLog, Repeats } from '../../platform/store/event-log';
import { contentOf, type Facts, factsOf } from './facts';
import { type Attributes, idOf } from './labels';
import { SpanTree, type TracePosition } from './span-tree';

/** One event, as it is exported. */
export interface Observation extends Pick<Facts, 'labels'>, TracePosition {
  readonly event: SessionEvent;
  readonly at: number;
  /** The labels, the details, the session's id and, if it was asked for, the content. */
  readonly attributes: Attributes;
}

/**
 * Follows one session's events. A session outlives its worker, so whatever another process logged is read first, and
 * not exported again. That is how a span keeps its start and its parent, and a repeat is known, after a crash.
 */
export class Follower {
  private readonly repeats = new Repeats();
  private readonly tree: SpanTree;
  private offset = 0;
  private queue: Promise<unknown> = Promise.resolve();
  /** Skills are scanned again when the user speaks, so they are found anew then, and once that has been stored. */
  private secrets: Secrets | undefined;
  private hasUserSpoken = false;

  constructor(
    private readonly log: EventLog,
    private readonly tools: ReadonlySet<string>,
    /** Without it, no content is exported. */
    private readonly findSecrets?: () => Promise<Secrets | undefined>,
  ) {
    this.tree = new SpanTree(log.sessionId, tools);
  }

  take(emitted: Emitted): Promise<Observation | undefined> {
    const observed = this.queue.then(() => this.observe(emitted));
    this.queue = observed.catch(() => undefined);
    return observed;
  }

  private async observe({ event, at, start, end }: Emitted): Promise<Observation | undefined> {
    if (this.offset < start) await this.catchUp(start);
    this.offset = end;
    if (!this.repeats.isNew(event)) return undefined;
    const position = this.tree.take(event, at);
    const facts = factsOf(event, this.tools);
    if (!facts) return undefined;
    const { labels, details } = facts;
    const content = await this.content(event);
    const attributes = { 'gen_ai.conversation.id': idOf(this.log.sessionId), ...labels, ...details, ...content };
    return { event, at, labels, ...position, attributes };
  }

  private async catchUp(to: number): Promise<void> {
    for await (const event of this.log.read(this.offset)) {
      if (event.offset > to) break;
      if (this.repeats.isNew(event)) this.tree.take(event, event.at);
    }
    this.secrets = undefined;
  }

  private async content(event: SessionEvent): Promise<Attributes | undefined> {
    const isUsers = event.type === 'started' || event.type === 'message_consumed';
    if (isUsers || this.hasUserSpoken) this.secrets = undefined;
    this.hasUserSpoken = isUsers;
    this.secrets ??= await this.findSecrets?.();
    return this.secrets && contentOf(event, this.secrets);
  }
}
