import fs from 'node:fs';
import path from 'node:path';
import { OUTCOME_UNKNOWN } from '../../../src/agent/tools/notices';
import { type Call, isItem, lastWordsOf } from '../agent';
import { type Line, outputOf } from '../command-log';
import { BRANCH, git, ITEM_FILES, itemOf, NOTES } from '../workload';
import { type Evidence, grouped, type Verdict } from './evidence';

const COMMANDS: readonly Call['deed'][] = ['command', 'stray'];
const CANCELLED = 'a command in the same answer failed';

/** Compares what the model was told of each call with what the ledger and the files show. */
export function checkEffects(evidence: Evidence): Verdict {
  const { calls, lines } = evidence;
  const runs = grouped(lines, ({ id }) => id);
  const files = filesByTask(evidence);
  const violations = [...calls.values()].flatMap((call) => {
    const [told, other] = call.results;
    const flaw =
      other === undefined
        ? flawOf(call, told, runs.get(call.id) ?? [], files.get(call.task), evidence)
        : `had two results, ${JSON.stringify([told, other])}`;
    return flaw ? `The ${call.deed} ${call.id} of ${call.task} ${flaw}.` : [];
  });

  const answered = [...calls.values()].filter(({ results }) => results.size > 0);
  const commands = answered.filter(({ deed }) => COMMANDS.includes(deed));
  const figures = [
    `${commands.length} commands, of which ${commands.filter(({ results }) => isUnknown([...results].join())).length} unknown`,
    `${answered.filter(({ deed }) => deed === 'edit').length} edits`,
    `${answered.filter(({ deed }) => deed === 'delegate').length} subagents`,
    `${calls.size - answered.length} calls in lost answers`,
  ];
  return { figures: figures.join('; '), violations };
}

const isUnknown = (told: string): boolean => told.includes(OUTCOME_UNKNOWN);
const countOf = (run: readonly Line[], stage: string): number => run.filter((line) => line.stage === stage).length;
const despite = (told: string | undefined): string =>
  told === undefined ? 'though its answer was lost' : `though the model was told ${JSON.stringify(told)}`;

function flawOf(
  call: Call,
  told: string | undefined,
  run: readonly Line[],
  file: string | undefined,
  evidence: Evidence,
): string | undefined {
  if (COMMANDS.includes(call.deed)) return flawOfCommand(call, told, run, evidence);
  if (call.deed === 'edit') return flawOfEdit(call, told, file);
  const isWrong = call.deed === 'delegate' && told !== undefined && told !== lastWordsOf(`${call.task}.sub`);
  return isWrong ? `ended in ${JSON.stringify(told)}` : undefined;
}

function flawOfCommand(
  { id }: Call,
  told: string | undefined,
  run: readonly Line[],
  { killedSupervisors }: Evidence,
): string | undefined {
  const [begun, ended] = [countOf(run, 'begun'), countOf(run, 'ended')];
  if (begun > 1) return `was repeated: it ran ${begun} times`;
  if (told === undefined || told.includes(CANCELLED)) return begun > 0 ? `ran, ${despite(told)}` : undefined;
  if (isUnknown(told)) {
    const hasCause = run[0] ? killedSupervisors.has(run[0].supervisor) : killedSupervisors.size > 0;
    return hasCause ? undefined : 'was reported as unknown, though its supervisor was not killed';
  }
  if (ended !== 1) return `did not run to its end, ${despite(told)}`;
  return told === outputOf(id) ? undefined : `lost its output: the model was told ${JSON.stringify(told)}`;
}

/** `file` is undefined for an item that was not merged. */
function flawOfEdit({ id, task }: Call, told: string | undefined, file: string | undefined): string | undefined {
  const isMade = told?.startsWith('Replaced') ?? false;
  const hasCause = told === undefined || (isItem(task) && told.includes('ENOSPC'));
  if (!isMade && !hasCause) return `failed with ${JSON.stringify(told)}`;
  if (file === undefined) return undefined;
  const times = file.split(id).length - 1;
  if (times > 1) return `was repeated: it was made ${times} times`;
  return times === Number(isMade) ? undefined : `was ${times ? 'made' : 'lost'}, ${despite(told)}`;
}

function filesByTask({ sessions, batches }: Evidence): Map<string, string> {
  const files = new Map(sessions.map(({ id, cwd }) => [id, fs.readFileSync(path.join(cwd, NOTES), 'utf8')]));
  for (const { id, cwd, result } of batches) {
    for (const [index, file] of ITEM_FILES.entries()) {
      const item = itemOf(id, index);
      if (result?.items.find((one) => one.item === item)?.status === 'merged')
        files.set(item, git(cwd, 'show', `${BRANCH}:${file}`));
    }
  }
  return files;
}
