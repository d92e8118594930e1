import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { clip, wellFormed } from '../../core/text';
import { compileSchema } from '../checks/answer-schema';
import type { Connection, CallOptions } from './connection';
import { type McpResult, lineOf, type ListedTool, readResultSchema, resourceSchema } from './content';
import type { CallStep } from './elicitation';
import { hasOutcome } from './failure';
import { flattened } from './flat-schema';
import { byFullName } from './names';

const MAX_DESCRIPTION_CHARS = 4000;
const MAX_SCHEMA_CHARS = 16_000;
const MAX_CHOICES_CHARS = 8000;
const ONE_OF = '\n\nThe input takes one of these forms, in which ? marks what is optional:';
const PROPERTY_NAME = /^[\w.-]{1,64}$/;
const LOOSENED = '\n\n(The input schema is simplified. An input that does not fit is answered with the full one.)';

type InputSchema = Anthropic.Tool.InputSchema;

const propertiesSchema = z.record(z.string(), z.unknown()).catch({});

/** A definition stays in every later request, so one that the API refuses would end the session. */
export async function definitionOf(name: string, tool: ListedTool): Promise<Anthropic.Tool> {
  const { $schema: _, $id: __, ...given } = tool.inputSchema;
  const flat = flattened(given);
  const rest = flat?.schema ?? given;
  const all = Object.entries(propertiesSchema.parse(rest.properties));
  const named = all.filter(([key]) => PROPERTY_NAME.test(key));
  const whole: InputSchema = { ...rest, type: 'object', properties: Object.fromEntries(named) };
  const outline: InputSchema = { type: 'object', properties: Object.fromEntries(named.map(([key]) => [key, {}])) };

  const isValid = await metaValidator();
  const fits = (schema: InputSchema): boolean => JSON.stringify(schema).length <= MAX_SCHEMA_CHARS && isValid(schema);
  const schema = [whole, outline].find(fits) ?? { type: 'object', properties: {} };
  const isExact = schema === whole && !flat && named.length === all.length;
  const choices = (flat?.choices ?? []).map((lines) => `${ONE_OF}${lines.map((line) => `\n- ${line}`).join('')}`);
  const description =
    clip(tool.description?.trim() || tool.name, MAX_DESCRIPTION_CHARS) +
    clip(choices.join(''), MAX_CHOICES_CHARS) +
    (isExact ? '' : LOOSENED);
  return wellFormed({ name, description, input_schema: schema });
}

let validator: Promise<(schema: InputSchema) => boolean> | undefined;

/** The API takes draft 2020-12 only. */
function metaValidator(): Promise<(schema: InputSchema) => boolean> {
  return (validator ??= import('ajv/dist/2020.js').then(({ Ajv2020 }) => {
    const ajv = new Ajv2020({ strict: false, validateFormats: false });
    return (schema) => ajv.validateSchema(schema) === true;
  }));
}

export type McpInput = Readonly<Record<string, unknown>>;

/** A tool of a server, or one that stands for its resources. */
export interface McpTool extends ListedTool {
  readonly call: (connection: Connection, input: McpInput, options: CallOptions) => Promise<CallStep>;
}

const RESOURCE_TOOLS: readonly McpTool[] = [
  {
    name: 'list_resources',
    description: "Lists this server's resources, and its templates for the URIs of others.",
    inputSchema: { type: 'object', properties: {} },
    async call(connection, _, options) {
      const lists = await Promise.all([
        connection.list('resources/list', 'resources', resourceSchema, options),
        connection
          .list('resources/templates/list', 'resourceTemplates', resourceSchema, options)
          // Many servers with resources do not know this method.
          .catch((error: unknown) => (hasOutcome(error, 'refused') ? [] : Promise.reject(error))),
      ]);
      return { content: [{ type: 'text', text: lists.flat().map(lineOf).join('\n') || 'There are no resources.' }] };
    },
  },
  {
    name: 'read_resource',
    description: "Reads one of this server's resources.",
    inputSchema: { type: 'object', properties: { uri: { type: 'string' } }, required: ['uri'] },
    async call(connection, { uri }, options) {
      const { contents } = await connection.request('resources/read', { uri }, readResultSchema, options);
      return { content: contents.map((resource) => ({ type: 'resource', resource })) };
    },
  },
];

/** By full name. A tool of the server's own replaces a resource tool of the same name. */
export function toolsByName(server: string, tools: readonly ListedTool[], hasResources: boolean): Map<string, McpTool> {
  // Longhaul does not speak the protocol's tasks, so such a tool could only fail.
  const callable = tools.filter(({ execution }) => execution?.taskSupport !== 'required');
  const own = callable.map((tool): McpTool => ({
    ...tool,
    call: (connection, input, options) => connection.callTool(tool, input, options),
  }));
  return byFullName(server, [...(hasResources ? RESOURCE_TOOLS : []), ...own]);
}

const MAX_QUOTED_CHARS = 8000;
/** A server's regular expression could keep the whole worker busy, so a schema with one is left to the server. */
const HAS_PATTERN = /"pattern":"|"patternProperties":/;

/** What is wrong with an input. Whatever cannot be checked here, the server checks. */
export async function inputProblem(name: string, tool: ListedTool, input: unknown): Promise<string | undefined> {
  if (HAS_PATTERN.test(JSON.stringify(tool.inputSchema))) return undefined;
  const check = await compileSchema(tool.inputSchema).catch(() => undefined);
  const problems = check?.(JSON.stringify(input));
  // Any other complaint is about the limit on an answer's length, which an input does not have.
  if (!problems?.startsWith('answer')) return undefined;
  return `The input of ${name} is not valid.\n${problems.replace(/^answer/gm, 'input')}\n${currentSchema(tool)}`;
}

/** The definition that the model has may be older, or simplified. */
function currentSchema({ inputSchema }: ListedTool): string {
  return `Its schema is now: ${clip(JSON.stringify(inputSchema), MAX_QUOTED_CHARS)}`;
}

const INVALID_PARAMS = 'MCP error -32602';

/** An error that the server answers with is a result too. One about the input comes with the tool's schema. */
export async function callTool(tool: McpTool, ...call: Parameters<McpTool['call']>): Promise<CallStep> {
  const result = await tool.call(...call).catch((error: unknown): McpResult => {
    if (!hasOutcome(error, 'refused')) throw error;
    return { content: [{ type: 'text', text: error.message }], isError: true };
  });
  if ('elicitations' in result) return result;
  const content = result.content ?? [];
  // Servers on the SDK report a bad input as a result, and others as an error of the protocol. Both name the code.
  if (!result.isError || !content.some(({ text }) => text?.includes(INVALID_PARAMS))) return result;
  return { ...result, content: [...content, { type: 'text', text: currentSchema(tool) }] };
}
