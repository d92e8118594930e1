import path from 'node:path';
import { pathToFileURL } from 'node:url';
import {
  type Client,
  type InputRequiredResult,
  type ListRootsResult,
  ProtocolError,
  ProtocolErrorCode,
} from '@modelcontextprotocol/client';
import type { ElicitationAnswer } from '../../core/effects';
import { type Elicit, type Elicitation, elicitationSchema, type InputNeeded } from './elicitation';
import type { Untimed } from './failure';

const AMBIGUOUS = 'Several calls are under way, and the client cannot tell which of them asks. Make this call again.';

interface RunningRequest {
  readonly elicit: Elicit | undefined;
  readonly untimed: Untimed;
  isAsking?: boolean;
}

/** Answers what a server asks of its client: the roots, and questions for the user. */
export class ServerRequests {
  private readonly running = new Set<RunningRequest>();
  private readonly roots: ListRootsResult;

  constructor(
    private readonly client: Client,
    folders: readonly string[],
  ) {
    this.roots = { roots: folders.map((folder) => ({ uri: pathToFileURL(folder).href, name: path.basename(folder) })) };
    client.registerCapabilities({ elicitation: { form: {}, url: {} }, ...(folders.length > 0 && { roots: {} }) });
    client.setRequestHandler('elicitation/create', ({ params }, { mcpReq }) => this.elicit(params, mcpReq.signal));
    if (folders.length > 0) client.setRequestHandler('roots/list', () => this.roots);
  }

  track(elicit: Elicit | undefined, untimed: Untimed): Disposable {
    const request = { elicit, untimed };
    this.running.add(request);
    return { [Symbol.dispose]: () => void this.running.delete(request) };
  }

  /** Since 2026-07-28, a server puts its requests into the result of a call. */
  inputNeededBy({ inputRequests = {}, requestState }: InputRequiredResult): InputNeeded {
    const elicitations: [string, Elicitation][] = [];
    const roots: [string, ListRootsResult][] = [];
    for (const [key, { method, params }] of Object.entries(inputRequests)) {
      if (method === 'elicitation/create') elicitations.push([key, elicitationSchema.parse(params)]);
      else if (method === 'roots/list') roots.push([key, this.roots]);
      else throw new ProtocolError(ProtocolErrorCode.MethodNotFound, `it needs ${method}, which is not supported`);
    }
    return {
      elicitations: Object.fromEntries(elicitations),
      retry: { requestState, inputResponses: Object.fromEntries(roots) },
    };
  }

  /** The older revisions do not say which call a question belongs to, and sessions share a connection. */
  private async elicit(params: unknown, withdrawn: AbortSignal): Promise<ElicitationAnswer> {
    // The SDK comes here for the questions of a newer server's prompts and resources, which have no call to wait in.
    if (this.client.getProtocolEra() === 'modern') return { action: 'decline' };
    const [request, ...others] = [...this.running].filter(({ isAsking }) => !isAsking);
    if (others.length > 0) throw new ProtocolError(ProtocolErrorCode.InternalError, AMBIGUOUS);
    if (!request?.elicit) return { action: 'decline' };
    const question = elicitationSchema.parse(params);
    request.isAsking = true;
    return request.untimed(request.elicit(question, withdrawn)).finally(() => (request.isAsking = false));
  }
}
