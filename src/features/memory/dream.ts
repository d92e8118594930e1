import path from 'node:path';
import { lastWords, usersMessages } from '../../agent/context/conversation';
import { conversationAt } from '../../agent/context/conversations';
import { asText, withoutMiddle } from '../../agent/context/plain-text';
import { estimateJson } from '../../agent/context/size';
import type { Host } from '../../agent/session/host';
import type { Attempt } from '../../agent/session/session';
import { askOnce } from '../../agent/session/side-call';
import type { Setup } from '../../agent/state/entries';
import type { SideAnswer } from '../../agent/state/journal-keys';
import { SessionStore } from '../../agent/state/session-store';
import { messageOf, StoreError } from '../../core/errors';
import type { Consolidated, DreamRef, Pruned } from '../../core/memory-ports';
import { Diary, type EndedSession } from '../../engines/memory/diary';
import { formatOf } from '../../engines/memory/formats';
import { Memory } from '../../engines/memory/memory';
import { INDEX, isOneOf, PERSONA } from '../../engines/memory/names';
import { DREAM_PROMPT, quoted } from '../../engines/memory/prompts';
import { dayOf } from '../../engines/memory/stamp';
import { afterWrite, type Write, WRITE_TOOL, writeIn } from '../../engines/memory/write';
import { publish } from '../../platform/store/files';
import { resultKey } from '../../platform/store/journal';
import type { Storage } from '../../platform/store/storage';

/** Each is at most a quarter of the model's window too. Together they bound what a dream can cost. */
const MAX_TOKENS = { files: 40_000, sessions: 20_000, output: 16_000 };
const MAX_SESSIONS = 20;
const SESSION_CHARS = { asked: 3000, answered: 1000 };

const dreamKeys = { files: resultKey<Excerpt[]>('files'), sessions: resultKey<Excerpt[]>('sessions') };
const CALL = 'consolidate';

/** One attempt at one phase of a dream. */
export interface Dream {
  readonly host: Host;
  readonly runId: string;
  readonly attempt: Attempt;
  readonly setup: Setup;
  readonly memory: Memory;
  readonly diary: Diary;
  /** Passes what is too large for history from phase to phase. */
  readonly store: SessionStore;
}

type Excerpt = readonly [name: string, text: string];

export async function dreamOf(host: Host, { sessionId, head, runId }: DreamRef, attempt: Attempt): Promise<Dream> {
  const { setup } = await conversationAt(host, { sessionId, head });
  const memory = new Memory(host.home, setup.lineage.projectRoot);
  return {
    host,
    runId,
    attempt,
    setup,
    memory,
    diary: new Diary(memory),
    store: new SessionStore({ home: memory.state, bucket: undefined, cipher: host.cipher }, runId),
  };
}

export async function orient(dream: Dream): Promise<boolean> {
  const { setup, runId, memory, diary, store } = dream;
  if (!(await diary.isDue(setup.settings.memory, Date.now(), runId))) return false;
  const now = await startOf(dream);
  const files: Excerpt[] = [];
  for (const file of await memory.list()) files.push([file, await memory.read(file, now).catch(() => '')]);
  const indexFirst = files.toSorted(([a], [b]) => Number(isOneOf(b, INDEX)) - Number(isOneOf(a, INDEX)));
  await store.journal.write(dreamKeys.files, fitting(indexFirst, limitOf(dream, 'files')));
  return true;
}

export async function gather(dream: Dream): Promise<number> {
  const { host, runId, diary, store } = dream;
  const extracts: Excerpt[] = [];
  for (const ended of (await diary.sessionsFor(runId)).slice(-MAX_SESSIONS).reverse()) {
    // The user may have deleted it.
    extracts.push([dayOf(ended.at), await extractOf(host, ended).catch(() => '')]);
  }
  return (await store.journal.write(dreamKeys.sessions, fitting(extracts, limitOf(dream, 'sessions')).reverse()))
    .length;
}

export async function consolidate(dream: Dream): Promise<Consolidated> {
  const files = (await dream.store.journal.read(dreamKeys.files)) ?? [];
  const answer = await askForChanges(dream, files);
  if ('failure' in answer) return { changed: [], problem: answer.failure };

  const changed = new Set<string>();
  const seen = new Map(files);
  for (const [index, call] of (answer.calls ?? []).entries()) {
    dream.attempt.signal.throwIfAborted();
    try {
      const write = writeIn(call);
      if (await apply(dream, write, seen, index)) changed.add(write.file);
    } catch (error) {
      if (error instanceof StoreError) throw error;
      // A later change may remove what this one was to preserve.
      return { changed: [...changed], problem: `Stopped at change ${index + 1}. ${messageOf(error)}` };
    }
  }
  return { changed: [...changed] };
}

export async function prune(dream: Dream): Promise<Pruned> {
  const { memory, diary, store, runId } = dream;
  const pruned: string[] = [];
  for (const file of (await memory.list()).filter((name) => !isOneOf(name, PERSONA))) {
    const pruning = memory.change(file, `${runId}/prune`, (text) =>
      keepingCopy(dream, `prune/${file}`, text, formatOf(file).withoutExpired(text, Date.now())),
    );
    // One file that cannot be read is no reason to leave the others.
    if (await pruning.catch(() => false)) pruned.push(file);
  }
  await diary.forgetBefore(await startOf(dream));
  return { pruned, copies: await copiesOf(dream), ...(await store.attempts.spendUnder(CALL)) };
}

/** The user's words and the agent's last. What tools returned is long, and anybody may have written it. */
async function extractOf(storage: Storage, { sessionId, head }: EndedSession): Promise<string> {
  const conversation = await conversationAt(storage, { sessionId, head });
  const asked = usersMessages(conversation);
  const answered = withoutMiddle(lastWords(conversation), SESSION_CHARS.answered);
  return `${asText(asked, SESSION_CHARS.asked)}\n\n[Agent, at the end]\n${answered}`;
}

async function askForChanges(dream: Dream, files: readonly Excerpt[]): Promise<SideAnswer> {
  const { host, store, attempt, setup } = dream;
  const { model, settings, tools } = setup;
  const sessions = (await store.journal.read(dreamKeys.sessions)) ?? [];
  const content = [
    ...files.map(([file, text]) => quoted('memory', file, text)),
    ...sessions.map(([day, text]) => quoted('session', day, text)),
    `Today is ${dayOf(await startOf(dream))}. Tidy the memory.`,
  ].join('\n\n');
  return askOnce(host.model, store, {
    ...attempt,
    id: CALL,
    purpose: 'dream',
    model,
    settings,
    hasFallback: false,
    wantsCalls: true,
    request: {
      model: model.id,
      max_tokens: Math.min(limitOf(dream, 'output'), model.maxOutputTokens),
      system: DREAM_PROMPT,
      tools: tools.filter(({ name }) => name === WRITE_TOOL),
      messages: [{ role: 'user', content }],
    },
  });
}

/** Changes only entries that are as the model saw them. `seen` follows the changes, so they can build on each other. */
async function apply(dream: Dream, write: Write, seen: Map<string, string>, index: number): Promise<boolean> {
  const { file, content } = write;
  const format = formatOf(file);
  const now = await startOf(dream);
  const written = (text: string): string => afterWrite(text, write, `dream ${dream.runId}`, now);
  const expected = seen.get(file) ?? '';
  seen.set(file, written(expected));
  return dream.memory.change(file, `${dream.runId}/${index}`, (text) => {
    if (format.touchedBy(format.withoutExpired(text, now), content) !== format.touchedBy(expected, content)) {
      throw new Error(`It would have replaced something in ${file} that the dream had not seen.`);
    }
    return keepingCopy(dream, `consolidate/${file}`, text, written(text));
  });
}

async function keepingCopy(dream: Dream, name: string, before: string, after: string): Promise<string> {
  if (before !== after && before !== '') await publish(path.join(await copiesOf(dream), name), before);
  return after;
}

async function copiesOf(dream: Dream): Promise<string> {
  const { memory, runId } = dream;
  return path.join(memory.root, 'replaced', memory.project, `${dayOf(await startOf(dream))}-${runId}`);
}

function startOf({ diary, runId }: Dream): Promise<number> {
  return diary.noteDream({ runId, at: Date.now() });
}

function limitOf({ setup }: Dream, what: keyof typeof MAX_TOKENS): number {
  return Math.min(MAX_TOKENS[what], Math.floor(setup.model.contextWindow / 4));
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
