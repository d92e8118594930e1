import path from 'node:path';
import { lastWords, usersMessages } from '../../agent/context/conversation';
import { conversationAt } from '../../agent/context/conversations';
import { asText, withoutMiddle } from '../../agent/context/plain-text';
import { estimateJson } from '../../agent/context/size';
import type { WorkerHost } from '../../agent/session/host';
import type { Attempt } from '../../agent/session/session';
import { askOnce } from '../../agent/session/side-call';
import type { SessionSetup } from '../../agent/state/entries';
import type { SideAnswer } from '../../agent/state/journal-keys';
import { SessionStore } from '../../agent/state/session-store';
import { messageOf, StoreError } from '../../core/errors';
import type { Consolidated, DreamRef, Pruned } from '../../core/ports';
import { DreamSchedule, type EndedSession } from '../../engines/memory/dream-schedule';
import { Memory } from '../../engines/memory/memory';
import { dayOf } from '../../engines/memory/metadata';
import { INDEX, isOneOf, PERSONA } from '../../engines/memory/names';
import { DREAM_PROMPT, quoted } from '../../engines/memory/prompts';
import { afterWrite, formatOf, type MemoryWrite, WRITE_TOOL, writeIn } from '../../engines/memory/write';
import type { ModelRequest } from '../../engines/model/model';
import { publish } from '../../platform/store/files';
import { resultKey } from '../../platform/store/journal';
import type { Storage } from '../../platform/store/storage';

/** Each is at most a quarter of the model's window too. Together they bound what a dream can cost. */
const MAX_TOKENS = { files: 40_000, sessions: 20_000, output: 16_000 };
const MAX_SESSIONS = 20;
const SESSION_CHARS = { asked: 3000, answered: 1000 };

const dreamKeys = { files: resultKey<Excerpt[]>('files'), sessions: resultKey<Excerpt[]>('sessions') };
const CALL = 'consolidate';

type Excerpt = readonly [name: string, text: string];

/** One attempt at one phase of a dream. */
export class Dream {
  private readonly memory: Memory;
  private readonly schedule: DreamSchedule;
  /** Passes what is too large for history from phase to phase. */
  private readonly store: SessionStore;

  private constructor(
    private readonly host: WorkerHost,
    private readonly setup: SessionSetup,
    private readonly runId: string,
  ) {
    this.memory = new Memory(host.home, setup.lineage.projectRoot);
    this.schedule = new DreamSchedule(this.memory);
    this.store = new SessionStore({ home: this.memory.state, bucket: undefined, cipher: host.cipher }, runId);
  }

  static async of(host: WorkerHost, { runId, ...position }: DreamRef): Promise<Dream> {
    return new Dream(host, (await conversationAt(host, position)).setup, runId);
  }

  async orient(): Promise<boolean> {
    if (!(await this.schedule.isDue(this.setup.settings.memory, Date.now(), this.runId))) return false;
    const now = await this.startedAt();
    const files: Excerpt[] = [];
    for (const file of await this.memory.list()) files.push([file, await this.memory.read(file, now).catch(() => '')]);
    const indexFirst = files.toSorted(([a], [b]) => Number(isOneOf(b, INDEX)) - Number(isOneOf(a, INDEX)));
    await this.store.journal.write(dreamKeys.files, fitting(indexFirst, this.maxTokens('files')));
    return true;
  }

  async gather(): Promise<number> {
    const extracts: Excerpt[] = [];
    for (const ended of (await this.schedule.sessionsFor(this.runId)).slice(-MAX_SESSIONS).reverse()) {
      // The user may have deleted it.
      extracts.push([dayOf(ended.at), await extractOf(this.host, ended).catch(() => '')]);
    }
    const oldestFirst = fitting(extracts, this.maxTokens('sessions')).reverse();
    return (await this.store.journal.write(dreamKeys.sessions, oldestFirst)).length;
  }

  async consolidate(attempt: Attempt): Promise<Consolidated> {
    const files = (await this.store.journal.read(dreamKeys.files)) ?? [];
    const answer = await this.askForChanges(files, attempt);
    if ('failure' in answer) return { changed: [], problem: answer.failure };

    const changed = new Set<string>();
    const seen = new Map(files);
    for (const [index, call] of (answer.calls ?? []).entries()) {
      attempt.signal.throwIfAborted();
      try {
        const write = writeIn(call);
        if (await this.apply(write, seen, index)) changed.add(write.file);
      } catch (error) {
        if (error instanceof StoreError) throw error;
        // A later change may remove what this one was to preserve.
        return { changed: [...changed], problem: `Stopped at change ${index + 1}. ${messageOf(error)}` };
      }
    }
    return { changed: [...changed] };
  }

  async prune(): Promise<Pruned> {
    const pruned: string[] = [];
    for (const file of (await this.memory.list()).filter((name) => !isOneOf(name, PERSONA))) {
      const pruning = this.memory.change(file, `${this.runId}/prune`, (text) =>
        this.keepingCopy(`prune/${file}`, text, formatOf(file).withoutExpired(text, Date.now())),
      );
      // One file that cannot be read is no reason to leave the others.
      if (await pruning.catch(() => false)) pruned.push(file);
    }
    await this.schedule.forgetBefore(await this.startedAt());
    return { pruned, copies: await this.copiesFolder(), ...(await this.store.attempts.spendUnder(CALL)) };
  }

  private async askForChanges(files: readonly Excerpt[], attempt: Attempt): Promise<SideAnswer> {
    const { model, settings, tools } = this.setup;
    const sessions = (await this.store.journal.read(dreamKeys.sessions)) ?? [];
    const content = [
      ...files.map(([file, text]) => quoted('memory', file, text)),
      ...sessions.map(([day, text]) => quoted('session', day, text)),
      `Today is ${dayOf(await this.startedAt())}. Tidy the memory.`,
    ].join('\n\n');
    const request: ModelRequest = {
      model: model.id,
      max_tokens: Math.min(this.maxTokens('output'), model.maxOutputTokens),
      system: DREAM_PROMPT,
      tools: tools.filter(({ name }) => name === WRITE_TOOL),
      messages: [{ role: 'user', content }],
    };
    const question = { ...attempt, id: CALL, purpose: 'dream', model, settings, request, hasFallback: false };
    return askOnce(this.host.model, this.store, { ...question, wantsCalls: true });
  }

  /** Changes only entries that are as the model saw them. `seen` follows the changes, so they can build on each other. */
  private async apply(write: MemoryWrite, seen: Map<string, string>, index: number): Promise<boolean> {
    const { file, content } = write;
    const format = formatOf(file);
    const now = await this.startedAt();
    const written = (text: string): string => afterWrite(text, write, `dream ${this.runId}`, now);
    const expected = seen.get(file) ?? '';
    seen.set(file, written(expected));
    return this.memory.change(file, `${this.runId}/${index}`, (text) => {
      if (format.touchedBy(format.withoutExpired(text, now), content) !== format.touchedBy(expected, content))
        throw new Error(`It would have replaced something in ${file} that the dream had not seen.`);
      return this.keepingCopy(`consolidate/${file}`, text, written(text));
    });
  }

  private async keepingCopy(name: string, before: string, after: string): Promise<string> {
    if (before !== after && before !== '') await publish(path.join(await this.copiesFolder(), name), before);
    return after;
  }

  private async copiesFolder(): Promise<string> {
    const { root, project } = this.memory;
    return path.join(root, 'replaced', project, `${dayOf(await this.startedAt())}-${this.runId}`);
  }

  private startedAt(): Promise<number> {
    return this.schedule.noteDream({ runId: this.runId, at: Date.now() });
  }

  private maxTokens(what: keyof typeof MAX_TOKENS): number {
    return Math.min(MAX_TOKENS[what], Math.floor(this.setup.model.contextWindow / 4));
  }
}

/** The user's words and the agent's last. What tools returned is long, and anybody may have written it. */
async function extractOf(storage: Storage, { sessionId, head }: EndedSession): Promise<string> {
  const conversation = await conversationAt(storage, { sessionId, head });
  const asked = usersMessages(conversation);
  const answered = withoutMiddle(lastWords(conversation), SESSION_CHARS.answered);
  return `${asText(asked, SESSION_CHARS.asked)}\n\n[Agent, at the end]\n${answered}`;
}

/** Each is shown whole or not at all, since the model would take a part for the whole. */
function fitting(candidates: readonly Excerpt[], maxTokens: number): Excerpt[] {
  let room = maxTokens;
  return candidates.filter((shown) => {
    const fits = shown[1] !== '' && estimateJson(shown) <= room;
    if (fits) room -= estimateJson(shown);
    return fits;
  });
}
