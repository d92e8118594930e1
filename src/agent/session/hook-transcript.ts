// The conversation as the JSON lines that hooks written for Claude Code read at `transcript_path`.
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { inTurn } from '../../platform/files/in-turn';
import { hashOf } from '../../platform/files/regular-file';
import { storing } from '../../platform/store/blob-store';
import type { ContextView } from '../context/conversation';
import type { AnswerEntry, Part, Round } from '../state/entries';
import type { SessionStore } from '../state/session-store';

const LEADING_UUID = /^\{"uuid":"([\w-]+)".*\}$/gm;

/** The lines that each file is known to have. */
const written = new WeakMap<SessionStore, Map<string, Set<string>>>();

interface TranscriptLine {
  /** The same whenever the line is made again. */
  readonly name: string;
  readonly fields: () => Promise<object> | object;
}

export function transcriptFileOf({ folder }: SessionStore, name = 'transcript'): string {
  return path.join(folder, `${name}.jsonl`);
}

/** Appends what the file lacks. So it keeps what has since left the context. */
export function updateTranscriptFile(store: SessionStore, view: ContextView, file: string): Promise<void> {
  return inTurn(file, () => storing(file, append(store, view, file)));
}

export async function removeTranscriptFile(store: SessionStore, file: string): Promise<void> {
  written.get(store)?.delete(file);
  await fs.rm(file, { force: true });
}

/** Those of single events, which a worker left when it was killed and no retry has removed. */
export async function removeLeftTranscriptFiles(store: SessionStore): Promise<void> {
  const names = (await fs.readdir(store.folder).catch(ignoring('ENOENT'))) ?? [];
  for (const name of names.filter((one) => one.endsWith('.transcript.jsonl')))
    await removeTranscriptFile(store, path.join(store.folder, name));
}

async function append(store: SessionStore, view: ContextView, file: string): Promise<void> {
  const files = written.get(store) ?? new Map<string, Set<string>>();
  written.set(store, files);
  const known = files.get(file) ?? (await linesIn(file));
  // If the write fails, the file is read again.
  files.delete(file);
  const common = { sessionId: store.id, timestamp: new Date().toISOString(), cwd: view.toolState.cwd };
  let [text, parentUuid]: [string, string | null] = ['', null];
  for (const { name, fields } of view.parts.flatMap((part) => linesOf(part, store))) {
    const uuid = hashOf(name).replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
    if (!known.has(uuid)) text += `${JSON.stringify({ uuid, parentUuid, ...common, ...(await fields()) })}\n`;
    known.add(uuid);
    parentUuid = uuid;
  }
  await fs.mkdir(store.folder, { recursive: true, mode: 0o700 });
  await fs.appendFile(file, text, { mode: 0o600 });
  files.set(file, known);
}

/** Drops a last line that a crash left unfinished. */
async function linesIn(file: string): Promise<Set<string>> {
  const bytes = (await fs.readFile(file).catch(ignoring('ENOENT'))) ?? Buffer.alloc(0);
  const whole = bytes.lastIndexOf('\n') + 1;
  if (whole < bytes.length) await fs.truncate(file, whole);
  return new Set(Array.from(bytes.toString('utf8', 0, whole).matchAll(LEADING_UUID), ([, uuid = '']) => uuid));
}

function linesOf(part: Part, store: SessionStore): TranscriptLine[] {
  if (part.kind === 'round') return [...answerLines(part, store), ...resultLines(part)];
  const message = { role: 'user', content: part.text };
  const fields = { type: 'user', ...(part.kind !== 'user' && { isMeta: true }), message };
  return [{ name: `${part.turn} ${part.kind} ${part.text}`, fields: () => fields }];
}

/** One for each block. Thinking is left out: a compaction drops it, which would give the other blocks new places. */
function answerLines({ id, content }: Round, { transcript }: SessionStore): TranscriptLine[] {
  const blocks = content.filter(({ type }) => type === 'text' || type === 'tool_use');
  return blocks.map((block, at) => ({
    name: `${id} ${at}`,
    async fields() {
      // What a fork has inherited is in another session's store.
      const { model, usage, stopReason } = (await transcript.read<AnswerEntry>(id))?.answer ?? {};
      const message = {
        id,
        type: 'message',
        role: 'assistant',
        model,
        content: [block],
        stop_reason: stopReason,
        usage,
      };
      return { type: 'assistant', message };
    },
  }));
}

function resultLines({ results }: Round): TranscriptLine[] {
  return results.map(({ toolUseId, text, status }) => {
    const block = { type: 'tool_result', tool_use_id: toolUseId, content: text, is_error: status !== 'ok' };
    return {
      name: toolUseId,
      fields: () => ({ type: 'user', message: { role: 'user', content: [block] }, toolUseResult: text }),
    };
  });
}
