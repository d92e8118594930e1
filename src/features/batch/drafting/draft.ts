// A job that an agent wrote. The repository may have told that agent what to write, so the job is trusted no more than it.
import fs from 'node:fs/promises';
import path from 'node:path';
import { isCollection, isScalar, parseDocument, visit } from 'yaml';
import { UserError } from '../../../core/errors';
import { type Job, surveyOf } from '../../../core/job';
import { oneLine, visible } from '../../../core/text';
import { splitRules } from '../../../engines/permissions/rule-syntax';
import { isInside } from '../../../platform/files/paths';
import { coveredBy } from '../checks/job-checks';
import { parseJob } from '../job/job-file';

const FENCED = /^([ \t]*)(`{3,}|~{3,})[ \t]*(\w*).*\n([^]*?)^\1\2[ \t]*$/gm;
const MAX_GOAL_CHARS = 500;
/** The least that a batch has by default. */
const MAX_BUDGET_USD = 50;
/** A glob that covers all of these would let an item change any check. */
const UNLIKE_FILES = ['package.json', 'tsconfig.json', 'a/b.c'];
const PINNED = "# An agent wrote this job's commands, so they run only in the sandbox.\nsandbox: true\n";

/** Any other field may grant a right or publish something, and is the user's to add. */
const FREE_FIELDS = new Set(
  `prompt outputSchema stages items dependsOn setup codemod verify testReport finalCheck protect mayEditChecks judge branch
  base commitMessage regenerate concurrency canary allowUnchanged rounds models model fallbackModel effort lessons playbook
  appendSystemPrompt maxTurns deadline approvalTimeout tokenTarget verifyAttempts disallowedTools allowedTools`.split(
    /\s+/,
  ),
);
/** These may have the values that grant nothing. */
const LIMITED_FIELDS: Readonly<Partial<Record<string, (value: unknown) => boolean>>> = {
  sandbox: (value) => value === true,
  isolation: (value) => value === 'worktree',
  permissionMode: (value) => value !== 'auto' && value !== 'bypassPermissions',
  maxBudgetUsd: (value) => typeof value === 'number' && value <= MAX_BUDGET_USD,
};
/** A rule for a domain, or for a path outside, would open the sandbox. */
const CONFINED_RULE =
  /^(?:Bash(?:\(.*\))?|TodoWrite|(?:Read|Edit|MultiEdit|Write|Glob|Grep)(?:\((?!\s*(?:\/\/|~))(?!.*\.\.).*\))?)$/s;

export interface Draft {
  /** What goes in the file. */
  readonly text: string;
  readonly job: Job;
}

/** From the agent's last answer, for the job file `file` of the folder `root`. A UserError tells the agent its mistake. */
export async function draftIn(
  answer: string,
  goal: string,
  { file, root }: { file: string; root: string },
): Promise<Draft> {
  const written = `${jobTextIn(answer.replace(/\r\n?/g, '\n')).trim()}\n`;
  if (
    visible(written)
      .replace(/<U\+(?:00A0|FE0F)>/g, '')
      .includes('<U+')
  )
    throw new UserError('The job holds invisible characters, so the user could not review it. Remove them.');
  const { sandbox } = parseJob(written, file);
  const text = `# Written by \`longhaul plan\` for: ${visible(oneLine(goal, MAX_GOAL_CHARS))}\n\n${inBlockStyle(written)}${sandbox === undefined ? `\n${PINNED}` : ''}`;
  const job = parseJob(text, file);
  const excess = [...fieldsBeyondRights(job), ...(await pathsOutside(job, root))];
  if (excess.length === 0) return { text, job };
  throw new UserError(`Only the user may widen a job's rights. Leave out or narrow: ${excess.join(', ')}.`);
}

/**
 * The comment by which an editor finds the JSON Schema for the job `file`. The path of the installed schema holds only
 * on this machine, so the comment names a copy in the repository's git folder, where it is no change to commit.
 */
export async function schemaModeline(file: string, gitFolder: string): Promise<string> {
  const copy = path.join(gitFolder, 'longhaul-job.schema.json');
  await fs.writeFile(copy, await fs.readFile(require.resolve('longhaul/job.schema.json')));
  const relative = path.relative(await fs.realpath(path.dirname(file)), copy);
  // An editor reads the path only up to a space, and a line break would end the comment.
  return /\s/.test(relative) ? '' : `# yaml-language-server: $schema=${relative}\n`;
}

function jobTextIn(answer: string): string {
  const blocks = [...answer.matchAll(FENCED)].map(([, margin = '', , language = '', body = '']) => ({
    isYaml: /^(?:ya?ml|json)?$/i.test(language),
    body: body.replace(new RegExp(`^${margin}`, 'gm'), ''),
  }));
  const isJob = (text: string): boolean => /^items\s*:|"items"\s*:/m.test(text);
  const found = blocks.findLast(({ isYaml, body }) => isYaml && isJob(body));
  // A bare job may have a fence in its prompt.
  return found?.body ?? (isJob(answer) ? answer : (blocks.findLast(({ isYaml }) => isYaml)?.body ?? answer));
}

/** JSON has no room for a comment or a further key. */
function inBlockStyle(written: string): string {
  if (!/^(?:\s*#.*\n)*\s*\{/.test(written)) return written;
  const document = parseDocument(written);
  visit(document, {
    Node(role, node) {
      if (isCollection(node)) node.flow = false;
      else if (role === 'key' && isScalar(node)) node.type = 'PLAIN';
    },
  });
  return document.toString({ lineWidth: 0 });
}

function fieldsBeyondRights(job: Job): string[] {
  const isOff = (value: unknown): boolean => value === false || (Array.isArray(value) && value.length === 0);
  const fields = Object.entries(job)
    .filter(([name, value]) => !FREE_FIELDS.has(name) && !(LIMITED_FIELDS[name] ?? isOff)(value))
    .map(([name]) => name);
  const rules = (job.allowedTools ?? []).flatMap(splitRules).filter((rule) => !CONFINED_RULE.test(rule.trim()));
  const everything = (job.mayEditChecks ?? []).filter(
    (glob) => /^[*/.]+$/.test(glob) || UNLIKE_FILES.every(coveredBy('/', [glob], { item: 'a', name: 'a' })),
  );
  return [
    ...fields,
    ...rules.map((rule) => `${oneLine(rule)} in allowedTools`),
    ...everything.map((glob) => `${glob} in mayEditChecks`),
  ];
}

/** Longhaul itself reads these, and removes an old report, outside the sandbox. */
async function pathsOutside(job: Job, root: string): Promise<string[]> {
  const { items } = job;
  const read = { 'items.file': 'file' in items ? items.file : undefined, playbook: job.playbook };
  const found = {
    'items.glob': 'glob' in items ? items.glob : undefined,
    'items.report': surveyOf(job)?.report,
    testReport: job.testReport,
  };
  const outside: string[] = [];
  for (const [field, file] of Object.entries({ ...read, ...found })) {
    if (file === undefined) continue;
    // A sandbox has a /tmp of its own.
    const isScratch = /report$/i.test(field) && path.normalize(file).startsWith('/tmp/');
    if (!isScratch && (/^~|\.\./.test(file) || !(await isInside([root], root, file))))
      outside.push(`${field}, which is outside this folder`);
  }
  return outside;
}
