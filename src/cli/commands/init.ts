import fs from 'node:fs/promises';
import { instructionOptions } from '../../agent/extensions/standing';
import { loadLayers, placesOf, trustNotices } from '../../agent/settings/layers';
import { loadSettings } from '../../agent/settings/settings';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { oneLine } from '../../core/text';
import { scan } from '../../engines/extensions/catalog';
import { findInstructions } from '../../engines/extensions/instructions';
import { hooksOf } from '../../engines/hooks/settings';
import { findServers } from '../../engines/mcp/config';
import { hasCredentials } from '../../engines/model/credentials';
import { policyOf } from '../../engines/permissions/policy';
import { freeze } from '../../platform/configuration/frozen-layers';
import { longhaulHome } from '../../platform/configuration/home';
import { choose } from '../../platform/sandbox/settings';
import { findTemporalCli } from '../services/temporal-cli';
import { print, say } from '../view/terminal';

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

  const project = await surveyProject(env);
  row('project', `${project.root} (${project.isTrusted ? 'trusted' : 'not trusted'})`);
  for (const [kind, names] of Object.entries(project.found)) row(kind, oneLine(names.join(', '), LIST_CHARS) || 'none');
  for (const notice of project.notices) row('note', notice);

  const steps = nextSteps(env, project);
  const width = Math.max(...steps.map(([command]) => command.length));
  print(`\nNext:\n${steps.map(([command, why]) => `  ${command.padEnd(width)}  # ${why}`).join('\n')}`);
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

/** What a session that started in this folder, without flags, would go by. */
export interface ProjectSummary {
  readonly root: string;
  readonly isTrusted: boolean;
  readonly needsSandbox: boolean;
  readonly found: Readonly<Record<'instructions' | 'settings' | 'skills' | 'agents' | 'MCP servers', string[]>>;
  /** What would be skipped, and why. */
  readonly notices: readonly string[];
}

/** Only reads files: no hook runs and no MCP server starts. Throws whatever would keep a session from starting. */
export async function surveyProject(env: Environment): Promise<ProjectSummary> {
  const [root, home] = [await fs.realpath(process.cwd()), longhaulHome(env)];
  const sources = { root, env, home, flags: {} };
  const [places, layers, { caps }] = await Promise.all([placesOf(sources), loadLayers(sources), loadSettings(home)]);
  const rules = await policyOf(layers, { root, userHome: places.userHome, home, outputFolders: [] });
  const [instructions, catalog, servers] = await Promise.all([
    findInstructions(places, instructionOptions({ policy: rules.policy, layers: layers.map(freeze) })),
    scan(places),
    findServers(places, layers, []),
  ]);
  return {
    root,
    isTrusted: places.isTrusted,
    needsSandbox: choose(layers, caps.requireSandbox || undefined).isOn,
    found: {
      instructions: instructions.found.map(({ file }) => file),
      settings: layers.filter(({ scope }) => scope !== 'flags').map(({ source }) => source),
      skills: catalog.skills.map(({ name }) => name),
      agents: catalog.agents.map(({ name }) => name),
      'MCP servers': servers.found.map(({ name }) => name),
    },
    notices: [
      ...trustNotices(places),
      ...[rules, hooksOf(layers), instructions, catalog, servers].flatMap(({ notices }) => notices),
    ],
  };
}
