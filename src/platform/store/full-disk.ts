export { isStoreFault, untilStored } from './blob-store';
