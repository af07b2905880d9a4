"""The public calls that run replicas: each checks its arguments and hands the driver a job."""
