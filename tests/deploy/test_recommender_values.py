from .chart import pick


def arguments(helm, values):
    objects = helm.render(f"--set=recommender.enabled=true,{values}")
    pod = pick(objects, "Deployment", "numafit-recommender")["spec"]["template"]["spec"]
    return pod["containers"][0]["args"]


def test_tenant_is_passed_only_if_set(helm):
    mimir = "recommender.prometheus=http://mimir/prometheus"
    assert "--tenant=a|b" in arguments(helm, f"{mimir},recommender.tenant=a|b")
    assert "tenant" not in str(arguments(helm, mimir))
