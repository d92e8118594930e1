import type { Connection, Waiting } from './connection';
import { lineOf } from './content';
import { McpFailure } from './failure';
import { type CallAnswer, callResultSchema, readResultSchema, resourceSchema } from './messages';
import type { Offer } from './offers';

export type Input = Readonly<Record<string, unknown>>;

export async function callOffer(
  connection: Connection,
  offer: Offer,
  input: Input,
  waiting: Waiting,
): Promise<CallAnswer> {
  switch (offer.kind) {
    case 'tool': {
      const params = { name: offer.name, arguments: input };
      return connection.request({ method: 'tools/call', params }, callResultSchema, waiting);
    }
    case 'read_resource': {
      const request = { method: 'resources/read', params: { uri: input.uri } };
      const { contents } = await connection.request(request, readResultSchema, waiting);
      return { content: contents.map((resource) => ({ type: 'resource', resource })) };
    }
    case 'list_resources': {
      const lists = await Promise.all([
        connection.list('resources/list', 'resources', resourceSchema, waiting),
        connection.list('resources/templates/list', 'resourceTemplates', resourceSchema, waiting).catch(noneIfRefused),
      ]);
      return { content: [{ type: 'text', text: lists.flat().map(lineOf).join('\n') || 'There are no resources.' }] };
    }
  }
}

/** Many servers with resources do not know the method for templates. */
function noneIfRefused(error: unknown): [] {
  if (error instanceof McpFailure && error.fate === 'refused') return [];
  throw error;
}
