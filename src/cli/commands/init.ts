import fs from 'node:fs/promises';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import { hasCredentials } from '../../platform/configuration/provider';
import { longhaulHome } from '../../platform/configuration/variables';
import { findTemporalCli } from '../services/temporal-cli';
import { columns, print, say } from '../view/terminal';
import { type ProjectSummary, surveyProject } from './workspace';

const LABEL_WIDTH = 14;
const LIST_CHARS = 400;

/** Does what a first run would otherwise do on the way. It writes only under LONGHAUL_HOME, and starts nothing. */
export async function init(): Promise<void> {
  const { env } = process;
  const home = longhaulHome(env);
  const made = await fs.mkdir(home, { recursive: true, mode: 0o700 }).catch((error: unknown) => {
    throw new UserError(`Longhaul's home cannot be made: ${messageOf(error)}. Set LONGHAUL_HOME to another folder.`);
  });
  row('home', `${home}${made ? ' (created)' : ''}`);
  row('Temporal', env.TEMPORAL_ADDRESS || (await findTemporalCli(env, say)));

  const project = await surveyProject();
  row('project', `${project.root} (${project.isTrusted ? 'trusted' : 'not trusted'})`);
  for (const [kind, names] of Object.entries(project.found)) row(kind, oneLine(names.join(', '), LIST_CHARS) || 'none');
  for (const notice of project.notices) row('note', notice);

  const steps = nextSteps(env, project).map(([command, why]) => [`  ${command}`, `# ${why}`]);
  print(`\nNext:\n${columns(steps).join('\n')}`);
}

function row(label: string, text: string): void {
  print(`${label.padEnd(LABEL_WIDTH)}${text}`);
}

function nextSteps(env: Environment, { isTrusted, notices }: ProjectSummary): [command: string, why: string][] {
  const steps: [string, string][] = [];
  if (!hasCredentials(env)) steps.push(['export ANTHROPIC_API_KEY=...', 'the worker needs it']);
  if (!isTrusted && notices.some((notice) => /\btrust/.test(notice)))
    steps.push(['longhaul trust', "if you have read this folder's hooks, MCP servers and allow rules"]);
  steps.push(
    env.TEMPORAL_ADDRESS
      ? ['longhaul worker', 'keep one running on this host']
      : ['longhaul up --at-login', 'if sessions should go on after a reboot'],
    ['longhaul doctor', 'check that everything works'],
    ['longhaul run "Explain this project"', 'a first session'],
  );
  return steps;
}
