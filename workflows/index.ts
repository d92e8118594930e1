export { agentBatch } from './batch';
export { batchItem } from './batch-item';
export { batchDelivery } from './delivery';
export { agentCompensation } from './tool-round';
export { agentSession } from './session';
export { agentDream } from './memory';
