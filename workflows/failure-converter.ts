import { DefaultFailureConverter } from '@temporalio/common';

/** Used only with an encryption key. It moves a failure's message and stack into a payload, which is then encrypted. */
export const failureConverter = new DefaultFailureConverter({ encodeCommonAttributes: true });
