import type { Environment } from '../../core/environment';
import { ServiceRegistry } from './service-registry';
import { runningServices } from './services';

/** Gives a workflow's page in Temporal's Web UI, if it is known where that is. The link holds no secret. */
export async function webUiLink(env: Environment): Promise<(workflowId: string) => string | undefined> {
  const uiUrl = env.TEMPORAL_ADDRESS ? env.TEMPORAL_UI_URL : (await runningServices(env))?.uiUrl;
  const namespace = encodeURIComponent((env.TEMPORAL_ADDRESS && env.TEMPORAL_NAMESPACE) || 'default');
  return (workflowId) => uiUrl && `${uiUrl}/namespaces/${namespace}/workflows/${encodeURIComponent(workflowId)}`;
}

/** A workflow's page, for the owner's terminal and for no file. */
export async function printedLink(workflowId: string, env: Environment): Promise<string | undefined> {
  const link = (await webUiLink(env))(workflowId);
  return link && !env.TEMPORAL_ADDRESS ? signingIn(link, env) : link;
}

/** A page of Longhaul's own Web UI, with the token that signs a browser in. */
export function signingIn(link: string, env: Environment): string {
  return `${link}?token=${new ServiceRegistry(env).credentials.token('link')}`;
}
