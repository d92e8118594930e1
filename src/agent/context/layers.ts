import path from 'node:path';
import type { CompactionPlan } from '../../core/context-plan';
import type { Task } from '../../core/effects';
import { plural } from '../../core/text';
import { digest } from '../../platform/files/digest';
import type { Outputs } from '../../platform/store/outputs';
import type { AppliedLayer, CallResult, Part, TextPart } from '../state/entries';
import { usersMessages, type ContextView } from './conversation';
import { decisionsIn } from './decisions';
import { isClearable } from './load';
import { asText } from './plain-text';
import { tokensIn, tokensOf } from './size';

export interface Compactor {
  readonly outputs: Pick<Outputs, 'keep'>;
  /** Undefined if no summary can be had. */
  summarise(parts: readonly Part[], view: ContextView, plan: CompactionPlan): Promise<string | undefined>;
}

/** Carries out a plan, as far as its summaries can be had. Whatever leaves the context is first stored as a file. */
export async function applyPlan(
  view: ContextView,
  plan: CompactionPlan,
  compactor: Compactor,
): Promise<{ view: ContextView; applied: AppliedLayer } | undefined> {
  const replacements = new Map<Part, Part[]>();
  for (const group of plan.groups) {
    const parts = partsAt(view, group);
    const replaced = await LAYERS[plan.layer](parts, view, plan, compactor);
    if (!replaced) break;
    for (const [before, after] of replaced) replacements.set(before, after);
  }
  if (replacements.size === 0) return undefined;

  const rounds = [...replacements.keys()].filter((part) => part.kind === 'round');
  const cleared = rounds.flatMap(({ results }) => results.filter(isClearable));
  const isClearing = plan.layer === 'microcompact';
  const after: ContextView = {
    ...view,
    parts: view.parts.flatMap((part) => replacements.get(part) ?? part),
    settledAt: isClearing ? [...view.settledAt.slice(-1), ...rounds.slice(-1).map(({ id }) => id)] : [],
  };
  const applied = {
    layer: plan.layer,
    freedTokens: tokensIn(view) - tokensIn(after),
    turns: rounds.map(({ turn }) => turn),
    cleared: isClearing ? cleared.map(({ toolUseId }) => toolUseId) : undefined,
  };
  return { view: after, applied };
}

/** Ends the context with what must outlast every compaction. The user's words and the system prompt never left it. */
export function withBriefing(view: ContextView, outputs: Outputs): ContextView {
  const text = briefingFor(view, outputs);
  const parts = view.parts.filter(({ kind }) => kind !== 'briefing');
  return { ...view, parts: text ? [...parts, { kind: 'briefing', turn: view.turns, text }] : parts };
}

export function partsAt({ parts }: ContextView, indexes: readonly number[]): Part[] {
  return indexes.flatMap((index) => parts[index] ?? []);
}

/** Names a stretch of the conversation, whatever has been cleared from it since. */
export function digestOfParts(parts: readonly Part[]): string {
  return digest(parts.flatMap((part) => (part.kind === 'round' ? part.id : part.kind === 'marker' ? [] : part.text)));
}

export function spanOf(parts: readonly Part[]): string {
  return `turns ${parts[0]?.turn} to ${parts.at(-1)?.turn}`;
}

type Replacements = [before: Part, after: Part[]][];
type Apply = (
  parts: Part[],
  view: ContextView,
  plan: CompactionPlan,
  compactor: Compactor,
) => Promise<Replacements | undefined>;

const snip: Apply = async (rounds, view, _, { outputs }) => {
  const dropped = [...view.parts.filter(({ kind }) => kind === 'marker'), ...rounds];
  const freed = rounds.reduce((total, round) => total + tokensOf(round, view.gauge), 0);
  const file = await outputs.keep(`snipped-${digestOfParts(rounds)}`, asText(dropped));
  const what = `${plural(rounds.length, 'round')} of searches and old reads, from ${spanOf(rounds)}`;
  return inPlaceOf(dropped, 'marker', `Left out above: ${what}, which freed ${plural(freed, 'token')}. See ${file}`);
};

const microcompact: Apply = (parts, _view, _plan, { outputs }) => {
  const clear = async (result: CallResult): Promise<CallResult> => {
    if (!isClearable(result)) return result;
    const file = await outputs.keep(result.toolUseId, result.text);
    return { toolUseId: result.toolUseId, status: result.status, text: `[Moved to ${file}]`, effects: [] };
  };
  const rounds = parts.filter((part) => part.kind === 'round');
  return Promise.all(
    rounds.map(async (round) => [
      round,
      [{ ...round, results: await Promise.all(round.results.map(clear)), isCleared: true }],
    ]),
  );
};

const summarise: Apply = async (parts, view, plan, compactor) => {
  const summary = await compactor.summarise(parts, view, plan);
  if (summary === undefined) return undefined;
  const file = await compactor.outputs.keep(`summarised-${digestOfParts(parts)}`, asText(parts));
  return inPlaceOf(parts, 'summary', `A summary of ${spanOf(parts)}, which are kept in ${file}\n\n${summary}`);
};

const LAYERS = { snip, microcompact, collapse: summarise, autocompact: summarise };

/** The text stands where the last of `parts` stood, and what the user decided in them stays where it was. */
function inPlaceOf(parts: Part[], kind: TextPart['kind'], text: string): Replacements {
  return parts.map((part, index) => [
    part,
    [
      ...(part.kind === 'round' ? decisionsIn(part) : []),
      ...(index === parts.length - 1 ? [{ kind, turn: part.turn, text }] : []),
    ],
  ]);
}

const MAX_LISTED_FILES = 200;

/** Where the work stands. Empty if there is nothing to say. */
function briefingFor({ toolState, setup, parts }: ContextView, outputs: Outputs): string {
  const { todos, progress, tasks, changedFiles, cwd } = toolState;
  const files = changedFiles.slice(-MAX_LISTED_FILES).map((file) => path.relative(setup.root, file));
  const unlisted = changedFiles.length - files.length;
  const described = ({ id, summary, childId, toolUseId }: Task): string =>
    `${id}: ${summary}${childId ? '' : `\n  Its output is in ${outputs.fileOf(toolUseId)}`}`;
  const sections = {
    'Your todo list': todos.map(({ status, content }) => `[${status}] ${content}`).join('\n'),
    'Your progress file': progress,
    'Files changed so far': [...files, ...(unlisted > 0 ? [`and ${unlisted} earlier ones`] : [])].join('\n'),
    'Running in the background': tasks.map(described).join('\n'),
    'Working directory': cwd === setup.root ? '' : cwd,
    'Your task':
      usersMessages({ parts }).length > 1
        ? "The user's messages stand above, word for word. Go by the latest, and do not return to one that is finished."
        : '',
  };
  return Object.entries(sections)
    .filter(([, body]) => body !== '')
    .map(([title, body]) => `${title}:\n${body}`)
    .join('\n\n');
}
