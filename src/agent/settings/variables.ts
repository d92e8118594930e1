// The `env` of the settings files. Its values may be secrets, so only the run's private environment file ever holds them.
import { z } from 'zod';
import type { SettingsLayer } from '../../platform/configuration/layer';
import { LONGHAULS_OWN } from '../../platform/secrets/credentials';

/** Longhaul finds the settings by some of these, and sets or removes the others for every command. */
const RESERVED =
  /^(HOME|PWD|LONGHAUL_\w*|BASH_ENV|BASH_FUNC_.*|CDPATH|SHELLOPTS|BASHOPTS|GLOBIGNORE|PAGER|GIT_(PAGER|EDITOR|TERMINAL_PROMPT|OPTIONAL_LOCKS))$/;
/** Commands get these, but they were meant for the agent itself. */
const FOR_CLAUDE_CODE = /^(CLAUDE_CODE_|BASH_(DEFAULT|MAX)_|MAX_(THINKING|MCP_OUTPUT)_TOKENS$|MCP_(TOOL_)?TIMEOUT$)/;

/** People write a port or a switch without quotes. JSON would turn `1.10` into `1.1`. */
const value = z
  .union([z.string(), z.int(), z.boolean()], 'must be text in quotes')
  .transform(String)
  .refine((text) => !text.includes('\0'), 'cannot hold a NUL character');

export const variablesSchema = z.object({
  env: z
    .record(z.string().regex(/^[^\s=*\0]+$/), value, {
      error: ({ code }) => (code === 'invalid_key' ? 'is not a name for a variable' : undefined),
    })
    .default({}),
});

/** Of the trusted files, the highest wins for each variable. */
export function variablesOf(layers: readonly SettingsLayer[]): {
  variables: Record<string, string>;
  notices: string[];
} {
  const files = layers.map((layer) => ({ ...layer, entries: Object.entries(layer.read(variablesSchema).env) }));
  const given = files.toReversed().flatMap(({ isTrusted, entries }) => (isTrusted ? entries : []));
  return {
    variables: Object.fromEntries(given.filter(([name, text]) => !isReserved(name) && !extendsPath(name, text))),
    notices: files
      .filter(({ isTrusted, entries }) => !isTrusted && entries.length > 0)
      .map(({ source }) => `env in ${source} is ignored until you run \`longhaul trust\` or pass --trust.`),
  };
}

export function ignoredVariablesOf(layer: SettingsLayer): string[] {
  return Object.entries(layer.read(variablesSchema).env).flatMap(([name, text]) => {
    if (isReserved(name)) return `env.${name}`;
    if (extendsPath(name, text)) return `env.${name} (a value is not expanded, so write it out)`;
    return FOR_CLAUDE_CODE.test(name) ? `env.${name} (only programs get it)` : [];
  });
}

function isReserved(name: string): boolean {
  return RESERVED.test(name) || LONGHAULS_OWN.test(name);
}

/** Taken as it is written, `$PATH:bin` would leave commands without their programs. */
function extendsPath(name: string, text: string): boolean {
  return name.endsWith('PATH') && (text.includes(`$${name}`) || text.includes(`\${${name}`));
}
