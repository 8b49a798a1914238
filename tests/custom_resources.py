"""Builds small custom resources around one pod template."""


def pod(**spec):
    return {"spec": {"containers": [{"name": "node", "image": "app"}], **spec}}


POD = pod()


def custom(api_version, kind, name="x", **spec):
    metadata = {"name": name, "namespace": "ml"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def replicated(role, template=POD, replicas=None, step=None, **job):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": step} if step else {}
    job = {"metadata": {"labels": labels}, "spec": {"template": template, **job}}
    return {"name": role, "replicas": replicas, "template": job}


def job_set(*jobs, **more):
    return custom("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=list(jobs), **more)


def leader_worker_set(size, template=POD, leader=None, **more):
    group = {"size": size, "workerTemplate": template, "leaderTemplate": leader}
    version = "leaderworkerset.x-k8s.io/v1"
    return custom(version, "LeaderWorkerSet", leaderWorkerTemplate=group, **more)


def training_job(kind, roles, template=POD, version="v1", **more):
    specs = {role: {"replicas": count, "template": template} for role, count in roles.items()}
    more[f"{kind.removesuffix('Job').lower()}ReplicaSpecs"] = specs
    return custom(f"kubeflow.org/{version}", kind, **more)


def runtime(*jobs, **policy):
    version, template = "trainer.kubeflow.org/v1alpha1", {"spec": {"replicatedJobs": list(jobs)}}
    return custom(version, "ClusterTrainingRuntime", "torch", mlPolicy=policy, template=template)


def train_job(name="x", **trainer):
    version = "trainer.kubeflow.org/v1alpha1"
    return custom(version, "TrainJob", name, runtimeRef={"name": "torch"}, trainer=trainer)


def ray_spec(template=POD, **group):
    workers = [{"groupName": "gpu", "template": template, **group}]
    return {"headGroupSpec": {"template": template}, "workerGroupSpecs": workers}


def ray(kind, **more):
    return custom("ray.io/v1", kind, **more)


def argo(kind, **more):
    return custom("argoproj.io/v1alpha1", kind, **more)


def kruise(kind, **more):
    return custom("apps.kruise.io/v1alpha1", kind, **more)


def volcano(*tasks, **more):
    return custom("batch.volcano.sh/v1alpha1", "Job", tasks=list(tasks), **more)


def unknown(kind="Trainer", **more):
    return custom("example.com/v1", kind, **more)
