import type { Environment } from '../settings/home';
import { runningServices } from './embedded/services';

/** Gives a workflow's page in Temporal's Web UI, if it is known where that is. */
export async function webUiLink(env: Environment): Promise<(workflowId: string) => string | undefined> {
  const uiUrl = env.TEMPORAL_ADDRESS ? env.TEMPORAL_UI_URL : (await runningServices(env))?.uiUrl;
  const namespace = encodeURIComponent((env.TEMPORAL_ADDRESS && env.TEMPORAL_NAMESPACE) || 'default');
  return (workflowId) => uiUrl && `${uiUrl}/namespaces/${namespace}/workflows/${encodeURIComponent(workflowId)}`;
}
