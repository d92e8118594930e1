import fs from 'node:fs';
import path from 'node:path';
import { OUTCOME_UNKNOWN } from '../../../src/agent/tools/result-texts';
import { git } from '../../../test/support/rig/broken-repository';
import { type ScriptedCall, isItem, finalAnswerOf } from '../agent';
import { type LogLine, outputOf } from '../command-log';
import { BRANCH, ITEM_FILES, itemOf, NOTES } from '../workload';
import { type Evidence, grouped, type CheckReport } from './evidence';

const COMMANDS: readonly ScriptedCall['action'][] = ['command', 'stray'];
const CANCELLED = 'a command in the same answer failed';

/** Compares what the model was told of each call with what the command log and the files show. */
export function checkEffects(evidence: Evidence): CheckReport {
  const { calls, lines } = evidence;
  const runs = grouped(lines, ({ id }) => id);
  const files = filesByTask(evidence);
  const violations = [...calls.values()].flatMap((call) => {
    const [told, other] = call.results;
    const violation =
      other === undefined
        ? violationOf(call, told, runs.get(call.id) ?? [], files.get(call.task), evidence)
        : `had two results, ${JSON.stringify([told, other])}`;
    return violation ? `The ${call.action} ${call.id} of ${call.task} ${violation}.` : [];
  });

  const answered = [...calls.values()].filter(({ results }) => results.size > 0);
  const commands = answered.filter(({ action }) => COMMANDS.includes(action));
  const figures = [
    `${commands.length} commands, of which ${commands.filter(({ results }) => isUnknown([...results].join())).length} unknown`,
    `${answered.filter(({ action }) => action === 'edit').length} edits`,
    `${answered.filter(({ action }) => action === 'delegate').length} subagents`,
    `${calls.size - answered.length} calls in lost answers`,
  ];
  return { figures: figures.join('; '), violations };
}

const isUnknown = (told: string): boolean => told.includes(OUTCOME_UNKNOWN);
const countOf = (run: readonly LogLine[], step: string): number => run.filter((line) => line.step === step).length;
const despite = (told: string | undefined): string =>
  told === undefined ? 'though its answer was lost' : `though the model was told ${JSON.stringify(told)}`;

function violationOf(
  call: ScriptedCall,
  told: string | undefined,
  run: readonly LogLine[],
  file: string | undefined,
  evidence: Evidence,
): string | undefined {
  if (COMMANDS.includes(call.action)) return commandViolation(call, told, run, evidence);
  if (call.action === 'edit') return editViolation(call, told, file);
  const isWrong = call.action === 'delegate' && told !== undefined && told !== finalAnswerOf(`${call.task}.sub`);
  return isWrong ? `ended in ${JSON.stringify(told)}` : undefined;
}

function commandViolation(
  { id }: ScriptedCall,
  told: string | undefined,
  run: readonly LogLine[],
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
function editViolation(
  { id, task }: ScriptedCall,
  told: string | undefined,
  file: string | undefined,
): string | undefined {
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
